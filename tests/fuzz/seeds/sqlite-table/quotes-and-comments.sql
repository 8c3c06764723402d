CREATE TABLE "t(" ([a)] TEXT DEFAULT 'it''s (', `b,` INT, -- don't (
  "c""d" AS /*/ ), */ ([a)] || ')' || `b,`))

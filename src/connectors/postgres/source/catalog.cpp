#include "connectors/postgres/source/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "connectors/postgres/codecs.h"
#include "connectors/postgres/type_catalog.h"

namespace tailrace::postgres {
namespace {

constexpr int64_t kDefaultCollation = 100;

// None of these queries locks a user table, except to print a generated column's expression.
constexpr const char* kRelations = R"(
  SELECT c.oid, nspname, relname, relkind, relpersistence, relreplident, relfilenode, reltoastrelid,
         relnatts, relrowsecurity,
    greatest(reltuples, 0)::bigint AS estimate, inhparent, i.xmin AS attachment,
    relrowsecurity AND row_security_active(c.oid) AS hides_rows,
    pg_has_role(relowner, 'USAGE') AS owned, has_schema_privilege(n.oid, 'USAGE') IS NOT FALSE AS reachable,
    (SELECT count(*) FROM pg_index WHERE indrelid = c.oid AND NOT indisprimary) AS indexes,
    (SELECT count(*) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f') AS references,
    (SELECT count(*) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'c') AS checks,
    (SELECT count(*) FROM pg_trigger WHERE tgrelid = c.oid AND NOT tgisinternal) AS triggers
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    LEFT JOIN pg_inherits i ON relispartition AND inhrelid = c.oid
  WHERE c.oid >= 16384 AND relpersistence <> 't'
    AND (relkind IN ({}) OR (relkind = 'f' AND c.oid IN (SELECT inhrelid FROM pg_inherits)))
    AND (relispartition OR (relname !~ '^_tailrace' AND nspname !~ '^(_tailrace|information_schema$)'))
)";

// ctid (-1) is read too, to determine when the table was created. Before version 15, a generated
// column has the dependencies of its expression.
constexpr const char* kAttributes = R"(
  SELECT attrelid, attnum, attname, attidentity, attgenerated, atthasdef, {},
    a.xmin, a.cmin, attislocal AND attinhcount > 0 AS is_merged,
         atthasmissing, array_to_string(attmissingval, '') AS missing, attcollation,
    nullif(attcollation, 0)::regcollation AS collation_name,
    has_column_privilege(attrelid, attnum, 'SELECT') IS NOT FALSE AS readable,
    attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
      WHERE conrelid = attrelid AND contype = 'n' AND NOT convalidated AND conkey[1] = attnum)
      AS not_null,
    CASE WHEN attgenerated <> '' THEN (
      SELECT string_agg(refobjsubid::text, ' ' ORDER BY refobjsubid)
      FROM pg_attrdef d JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
        OR (classid, objid, objsubid) = ('pg_class'::regclass, attrelid, attnum)
      WHERE (adrelid, adnum) = (attrelid, attnum) AND refclassid = 'pg_class'::regclass
        AND refobjid = attrelid AND refobjsubid NOT IN (0, attnum)) END AS inputs
  FROM pg_attribute a JOIN pg_class c ON c.oid = attrelid
  WHERE attrelid >= 16384 AND relkind IN ('f', {}) AND relpersistence <> 't'
    AND (attnum > 0 OR attnum = -1) AND NOT attisdropped
  ORDER BY attrelid, attnum
)";

// Generation expressions. Before version 15, pg_depend records the dependencies on the column, not
// on pg_attrdef.
constexpr const char* kExpressions = R"(
  SELECT attrelid, attnum, pg_get_expr(d.adbin, attrelid) AS expression,
    bool_and(refobjid < 16384 OR refobjid = attrelid) AS uses_only_builtins
  FROM pg_attribute JOIN pg_attrdef d ON (adrelid, adnum) = (attrelid, attnum)
    JOIN pg_depend ON (classid, objid) = ('pg_attrdef'::regclass, d.oid)
      OR (classid, objid, objsubid) = ('pg_class'::regclass, attrelid, attnum)
  WHERE attgenerated <> '' GROUP BY d.oid, attrelid, attnum, 3
)";

constexpr const char* kInheritance = R"(
  SELECT inhparent, inhrelid FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
  WHERE NOT relispartition
)";

constexpr const char* kUniqueIndexes = R"(
  SELECT indrelid, indisprimary, indisreplident, indimmediate,
    (SELECT relname FROM pg_class WHERE oid = indexrelid) AS name,
    array_to_string(indkey[0:indnkeyatts - 1], ' ') AS columns
  FROM pg_index
  WHERE indrelid >= 16384 AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL
  ORDER BY indisprimary DESC, indexrelid
)";

constexpr const char* kForeignKeys = R"(
  SELECT k.oid, conrelid, coalesce(pg_partition_root(confrelid)::oid, confrelid) AS parent,
    c.attname AS child_column, p.attname AS parent_column
  FROM pg_constraint k CROSS JOIN unnest(conkey, confkey) WITH ORDINALITY AS u (child, parent, part)
  JOIN pg_attribute c ON c.attrelid = conrelid AND c.attnum = u.child
  JOIN pg_attribute p ON p.attrelid = confrelid AND p.attnum = u.parent
  WHERE contype = 'f' AND conparentid = 0 ORDER BY k.oid, part
)";

constexpr const char* kTypeParts = R"(
  WITH RECURSIVE uses (relation, type) AS (
    SELECT attrelid, atttypid FROM pg_attribute WHERE atttypid >= 16384 AND NOT attisdropped
    UNION
    SELECT relation, part FROM uses JOIN pg_type t ON t.oid = type, LATERAL (
      VALUES (typelem), (typbasetype)
      UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid
      UNION ALL SELECT rngsubtype FROM pg_range WHERE rngtypid = t.oid) AS parts (part)
    WHERE part >= 16384)
  SELECT relation, e.oid, true AS is_label, enumlabel::text AS text
  FROM uses JOIN pg_enum e ON enumtypid = type
  UNION ALL
  SELECT relation, type, false, string_agg(attnum::text, ' ' ORDER BY attnum)
  FROM uses JOIN pg_type t ON t.oid = type JOIN pg_attribute ON attrelid = typrelid
  WHERE attnum > 0 AND NOT attisdropped GROUP BY relation, type
)";

constexpr const char* kColumnLabels = R"(
  SELECT attrelid, attnum, enumlabel FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
  JOIN pg_enum ON enumtypid IN (t.oid, t.typelem, t.typbasetype)
  WHERE atttypid >= 16384 AND NOT attisdropped ORDER BY enumsortorder
)";

constexpr const char* kSequenceValues = R"(
  SELECT nspname, relname, s.oid, owner, attname, last
  FROM pg_class s JOIN pg_namespace n ON n.oid = relnamespace
  CROSS JOIN LATERAL (SELECT CASE WHEN relkind = 'S' AND relpersistence = 'p'
    THEN CASE WHEN has_sequence_privilege(s.oid, 'SELECT, USAGE')
    THEN pg_sequence_last_value(s.oid) END END) AS counted (last)
  LEFT JOIN (SELECT objid, refobjid, refobjsubid FROM pg_depend
             WHERE classid = 'pg_class'::regclass AND refclassid = classid AND deptype = 'i'
             UNION SELECT refobjid, adrelid, adnum FROM pg_attrdef a JOIN pg_depend
             ON classid = 'pg_attrdef'::regclass AND objid = a.oid
             WHERE refclassid = 'pg_class'::regclass) AS used (sequence, owner, number)
    ON sequence = s.oid
  LEFT JOIN pg_attribute ON attrelid = owner AND attnum = number
  WHERE CASE WHEN relkind = 'S' AND relpersistence = 'p' THEN
    last IS NOT NULL OR
    (has_sequence_privilege(s.oid, 'SELECT') AND has_schema_privilege(n.oid, 'USAGE')) END
)";

// Computes the last value of a sequence that has been restarted and not used since.
constexpr const char* kRestartedSequenceValue = R"(
  SELECT last FROM {}, pg_sequence, LATERAL (SELECT last_value::numeric - seqincrement) AS l (last)
  WHERE seqrelid = {} AND last BETWEEN seqmin AND seqmax
)";

std::vector<int> ParseIdList(const std::string& list) {
  std::vector<int> ids;
  for (const std::string& id : Split(list, ' ')) ids.push_back(ToNumber<int>(id).value_or(0));
  return ids;
}

// Sends the catalog queries in one round trip, and passes each result to the handler registered
// with its query.
class CatalogReader {
 public:
  // `kinds` lists the relkinds to read.
  CatalogReader(Connection& connection, Catalog& catalog, const char* kinds)
      : connection_(connection), catalog_(catalog), types_(connection) {
    AddQuery(TypeCatalog::BuildPrefetchQuery(),
             [this](const Result& rows) { types_.CacheRows(rows); });
    AddQuery(fmt::format(kRelations, kinds), std::bind_front(&CatalogReader::ReadRelations, this));
    AddRelationQuery(fmt::format(kAttributes, TypeCatalog::kColumnType, kinds), "attrelid",
                     std::bind_front(&CatalogReader::ReadAttribute, this));
    AddRelationQuery(kInheritance, "inhparent", [this](const Record& row, Relation& parent) {
      if (const Relation* child = FindRelation(row, "inhrelid"))
        parent.child_oids.push_back(child->oid);
    });
    AddRelationQuery(kUniqueIndexes, "indrelid", ReadUniqueIndex);
  }

  void AddForeignKeys() {
    AddRelationQuery(kForeignKeys, "conrelid",
                     std::bind_front(&CatalogReader::ReadForeignKeyColumn, this));
  }

  void AddReplicationQueries(const std::string& publication) {
    const int version = connection_.major_version();
    catalog_.publication = {.name = publication, .generated_columns = version >= 18};
    reads_expressions_ = true;
    AddRelationQuery(kTypeParts, "relation", ReadTypePart);
    AddRelationQuery(kColumnLabels, "attrelid", ReadLabel);
    const std::string from_publication =
        "FROM pg_publication WHERE pubname = " + QuoteLiteral(publication);
    AddQuery(fmt::format("SELECT oid, xmin, puballtables, pubviaroot, {} AS generated {}",
                         version >= 18 ? "pubgencols = 's'" : "false", from_publication),
             std::bind_front(&CatalogReader::ReadPublication, this));
    // Not from pg_publication_tables, which waits for every lock on a published table.
    AddRelationQuery(
        fmt::format("SELECT oid, prrelid, {} AS filtered, {} AS columns FROM pg_publication_rel "
                    "WHERE prpubid = (SELECT oid {})",
                    version >= 15 ? "prqual IS NOT NULL" : "false",
                    version >= 15 ? "prattrs" : "''", from_publication),
        "prrelid", ReadMember);
    if (version < 15) return;
    AddRelationQuery(
        fmt::format("SELECT c.oid AS relid, p.oid FROM pg_publication_namespace p "
                    "JOIN pg_class c ON relnamespace = pnnspid WHERE pnpubid = (SELECT oid {})",
                    from_publication),
        "relid", [](const Record& row, Relation& relation) {
          relation.schema_membership = row.GetText("oid");
        });
  }

  void Run() {
    connection_.Send(sql_, kPurpose);
    std::vector<Result> results;
    while (Result result = connection_.NextResult()) results.push_back(std::move(result));
    for (const auto [index, handler] : std::views::enumerate(handlers_))
      handler(results.at(index + 1));
    if (reads_expressions_ && any_generated_) ReadExpressions();
    connection_.Query("COMMIT");
  }

 private:
  static constexpr const char* kPurpose = "list its tables";

  void AddQuery(const std::string& query, std::function<void(const Result&)> handler) {
    sql_ += query + ";";
    handlers_.push_back(std::move(handler));
  }

  // Calls `read_row` for each row whose `oid_column` identifies a relation in the catalog.
  void AddRelationQuery(const std::string& query, const char* oid_column,
                        const std::function<void(const Record&, Relation&)>& read_row) {
    AddQuery(query, [=, this](const Result& rows) {
      for (const Record row : rows) {
        if (Relation* relation = FindRelation(row, oid_column)) read_row(row, *relation);
      }
    });
  }

  void ReadRelations(const Result& rows) {
    for (const Record row : rows) {
      Relation& relation = catalog_.relations[row.GetNumber<Oid>("oid")];
      relation = {.oid = row.GetNumber<Oid>("oid"),
                  .name = {row.GetText("nspname"), row.GetText("relname")},
                  .kind = row.GetText("relkind")[0],
                  .unlogged = row.GetText("relpersistence") == "u",
                  .replica_identity = row.GetText("relreplident")[0],
                  .estimated_rows = row.GetNumber("estimate"),
                  .hides_rows = row.GetBool("hides_rows"),
                  .owned = row.GetBool("owned"),
                  .has_schema_usage = row.GetBool("reachable"),
                  .attachment_xmin = row.GetText("attachment"),
                  .relfilenode = row.GetText("relfilenode"),
                  .toast_oid = row.GetText("reltoastrelid")};
      relation.has_row_security = row.GetBool("relrowsecurity");
      relation.max_column_id = row.GetNumber<int>("relnatts");
      for (const auto& [column, noun] : {std::pair{"indexes", "indexes"},
                                         {"references", "foreign keys"},
                                         {"checks", "checks"},
                                         {"triggers", "triggers"}}) {
        if (row.GetNumber(column) > 0)
          relation.extras.push_back(fmt::format("{} ({})", noun, row.GetNumber(column)));
      }
    }
    for (const Record row : rows) {
      Relation* parent = FindRelation(row, "inhparent");
      if (parent == nullptr) continue;
      Relation& partition = catalog_.relations.at(row.GetNumber<Oid>("oid"));
      partition.parent = parent;
      parent->partitions.push_back(&partition);
    }
  }

  void ReadAttribute(const Record& row, Relation& relation) {
    const std::string command_id = row.GetText("xmin") + "." + row.GetText("cmin");
    if (row.GetNumber("attnum") < 0) {
      creation_command_id_ = command_id;
      return;
    }
    // ATTACH PARTITION rewrites the definition of every column.
    if (command_id == creation_command_id_) relation.created_as_partition = true;
    relation.column_definitions += row.GetText("xmin") + " ";
    const int64_t collation = row.GetNumber("attcollation");
    relation.attributes.push_back(
        {.column = ParseColumn(row),
         .generated = row.GetText("attgenerated")[0],
         .has_default = row.GetBool("atthasdef"),
         .readable = row.GetBool("readable"),
         .missing_value =
             row.GetBool("atthasmissing") ? std::optional(row.GetText("missing")) : std::nullopt,
         .has_custom_collation = collation != 0 && collation != kDefaultCollation,
         .collation = row.GetText("collation_name"),
         .is_merged = row.GetBool("is_merged")});
    any_generated_ = any_generated_ || relation.attributes.back().generated != 0;
  }

  void ReadExpressions() {
    const std::string locale = QueryLocale(connection_);
    for (const Record row : connection_.Query(kExpressions, kPurpose)) {
      Relation* relation = FindRelation(row, "attrelid");
      if (relation == nullptr) continue;
      for (Attribute& attribute : relation->attributes) {
        if (attribute.column.id != row.GetNumber("attnum")) continue;
        attribute.expression = row.GetText("expression");
        if (row.GetBool("uses_only_builtins")) SetTargetExpression(attribute, *relation, locale);
      }
    }
  }

  static void ReadUniqueIndex(const Record& row, Relation& relation) {
    if (row.GetBool("indisprimary")) relation.primary_key_name = row.GetText("name");
    relation.unique_indexes.push_back({.columns = ParseIdList(row.GetText("columns")),
                                       .primary = row.GetBool("indisprimary"),
                                       .replica_identity = row.GetBool("indisreplident"),
                                       .deferrable = !row.GetBool("indimmediate")});
  }

  void ReadForeignKeyColumn(const Record& row, Relation& child) {
    const Relation* parent = FindRelation(row, "parent");
    if (parent == nullptr) return;
    if (std::exchange(foreign_key_oid_, row.GetText("oid")) != row.GetText("oid"))
      child.foreign_keys.push_back({.child = child.name, .parent = parent->name});
    child.foreign_keys.back().columns.push_back(row.GetText("child_column"));
    child.foreign_keys.back().parent_columns.push_back(row.GetText("parent_column"));
  }

  static void ReadTypePart(const Record& row, Relation& relation) {
    auto& parts = row.GetBool("is_label") ? relation.enum_labels : relation.composites;
    parts[row.GetNumber<Oid>("oid")] = row.GetText("text");
  }

  static void ReadLabel(const Record& row, Relation& relation) {
    for (Attribute& attribute : relation.attributes) {
      if (attribute.column.id == row.GetNumber("attnum"))
        attribute.column.labels.push_back(row.GetText("enumlabel"));
    }
  }

  void ReadPublication(const Result& found) {
    if (found.empty()) return;
    catalog_.publication = {.name = catalog_.publication.name,
                            .oid = found[0].GetText("oid"),
                            .options = found[0].GetText("xmin"),
                            .via_root = found[0].GetBool("pubviaroot"),
                            .generated_columns = found[0].GetBool("generated")};
    for (auto& [oid, relation] : catalog_.relations)
      relation.in_all_tables = found[0].GetBool("puballtables");
  }

  static void ReadMember(const Record& row, Relation& relation) {
    relation.membership = row.GetText("oid");
    relation.row_filter = row.GetBool("filtered");
    if (!row.GetText("columns").empty()) relation.column_list = ParseIdList(row.GetText("columns"));
  }

  // Sets no expression if a created table would give an input another type or collation, which
  // could change the result.
  static void SetTargetExpression(Attribute& attribute, const Relation& relation,
                                  const std::string& locale) {
    Column& column = attribute.column;
    for (const int id : column.computed_from) {
      const Attribute* input = relation.FindColumn(id);
      if (input == nullptr || input->has_custom_collation) return;
      const Type& type = input->column.type;
      if (!(type.element ? type.element->portable : type.portable)) return;
      if (!input->collation.empty()) column.locale = locale;
    }
    column.expression = attribute.expression;
  }

  Column ParseColumn(const Record& row) {
    const std::string identity = row.GetText("attidentity");
    Column column{.id = row.GetNumber<int>("attnum"),
                  .name = row.GetText("attname"),
                  .type = types_.GetColumnType(row),
                  .nullable = !row.GetBool("not_null"),
                  .encoding = FormatTypeEncoding(row.GetNumber<Oid>("atttypid"),
                                                 row.GetNumber<int32_t>("atttypmod"))};
    if (!identity.empty())
      column.identity =
          identity == "a" ? IdentityGeneration::kAlways : IdentityGeneration::kByDefault;
    column.codec = &GetSourceCodec(column.type);
    column.generated = !row.GetText("attgenerated").empty();
    if (column.generated) column.computed_from = ParseIdList(row.GetText("inputs"));
    return column;
  }

  Relation* FindRelation(const Record& row, const char* column) {
    const auto found = catalog_.relations.find(row.GetNumber<Oid>(column));
    return found == catalog_.relations.end() ? nullptr : &found->second;
  }

  Connection& connection_;
  Catalog& catalog_;
  TypeCatalog types_;
  std::string sql_ = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;";
  std::vector<std::function<void(const Result&)>> handlers_;
  std::string creation_command_id_;  // Of the relation whose attributes are being read.
  std::string foreign_key_oid_;      // Of the previous row.
  bool reads_expressions_ = false;
  bool any_generated_ = false;
};

}  // namespace

const Attribute* Relation::FindColumn(int id) const {
  const auto found =
      std::ranges::find(attributes, id, [](const Attribute& a) { return a.column.id; });
  return found == attributes.end() ? nullptr : &*found;
}

const Attribute* Relation::FindColumn(const std::string& column_name) const {
  const auto found =
      std::ranges::find(attributes, column_name, [](const Attribute& a) { return a.column.name; });
  return found == attributes.end() ? nullptr : &*found;
}

bool Relation::IsPublishedDirectly() const {
  return in_all_tables || !membership.empty() || !schema_membership.empty();
}

bool Relation::IsPublished() const {
  return IsPublishedDirectly() || (parent != nullptr && parent->IsPublished());
}

std::vector<const Relation*> Relation::GetLeaves() const {
  std::vector<const Relation*> leaves = folded_children;
  if (kind != 'p') leaves.push_back(this);
  for (const Relation* partition : partitions) leaves.append_range(partition->GetLeaves());
  std::ranges::sort(leaves, {}, &Relation::oid);
  return leaves;
}

std::string FormatLeafSubject(const Relation& table, const Relation& leaf) {
  if (&leaf == &table) return "the table";
  return (table.kind == 'p' ? "the table's partition " : "the table's child ") +
         leaf.name.ToString();
}

Catalog::Catalog(Connection& connection, const std::string& publication_name) {
  CatalogReader reader(connection, *this, "'r', 'p'");
  reader.AddReplicationQueries(publication_name);
  reader.Run();
}

Catalog::Catalog(Connection& connection) {
  CatalogReader reader(connection, *this, "'r', 'p', 'f', 'v', 'm'");
  reader.AddForeignKeys();
  reader.Run();
}

const Relation* Catalog::Find(const TableSchema& table) const {
  const auto found = relations.find(ToNumber<Oid>(table.id).value_or(0));
  return found == relations.end() ? nullptr : &found->second;
}

std::string_view ConvertTextToCell(const Column& column, std::string_view text,
                                   std::string& scratch) {
  const BinaryCodec* codec = FindBinaryCodec(column.type);
  if (codec == nullptr || codec == &GetPlainTextCodec() || column.codec == &GetTextCodec())
    return text;
  scratch.clear();
  codec->EncodeText(scratch, text, column.type);
  return scratch;
}

std::vector<SequenceValue> ReadSequenceValues(Connection& connection) {
  std::vector<SequenceValue> sequences;
  for (const Record row : connection.Query(kSequenceValues, "list its sequences")) {
    SequenceValue sequence{{row.GetText("nspname"), row.GetText("relname")},
                           row.GetText("owner"),
                           row.GetText("attname"),
                           row.GetNumber("last")};
    if (row.GetText("last").empty()) {
      const Result before = connection.Query(
          fmt::format(kRestartedSequenceValue, Quote(sequence.name), row.GetText("oid")));
      if (before.empty()) continue;
      sequence.last_value = before[0].GetNumber("last");
    }
    sequences.push_back(std::move(sequence));
  }
  return sequences;
}

std::string FormatTypeEncoding(Oid type, int32_t modifier) {
  return fmt::format("{}/{}", type, modifier);
}

}  // namespace tailrace::postgres

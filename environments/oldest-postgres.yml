# The oldest PostgreSQL that tailrace supports, for the tests. It cannot share an environment
# with the newest.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - postgresql=13.23

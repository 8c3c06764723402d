# A MySQL server for the tests. It cannot share an environment with the libraries.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - mysql-server=9.6.0

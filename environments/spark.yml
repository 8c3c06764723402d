# Spark, for the tests and for mypy.
pip: py4j==0.10.9.9 pyspark==4.3.0
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=25.0.2
  - python=3.15.1
  - pip

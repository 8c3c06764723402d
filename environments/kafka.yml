# Apache Kafka, Kafka Connect and Debezium, for the tests and the benchmark. conda-forge has none of
# them, so ./dev copies the dependencies of the project that `maven` names into the directory `jars`.
maven: kafka.pom.xml
channels:
  - conda-forge
  - nodefaults
dependencies:
  - openjdk=25.0.2
  - maven=3.9.16

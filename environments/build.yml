# Everything that builds, lints and tests tailrace. ./dev creates it on first use.
# The Python libraries come from PyPI, because conda-forge has not built them for this Python.
# conda-forge has no DuckDB 2 either. Its makers publish libduckdb in an npm package.
npm: @duckdb/node-bindings@2.0.1-r.2
pip:
  adbc-driver-snowflake==1.11.0 ast_serialize==0.13.1 attrs==26.2.0 certifi==2026.10.19.post1
  confluent-kafka==2.17.0 duckdb==2.0.1 execnet==2.1.2 h11==0.16.0 idna==3.22 iniconfig==2.3.1
  librt==0.17.0 mypy==2.5.0 mypy_extensions==1.2.0 outcome==1.3.0.post0 packaging==26.4
  pathspec==1.1.1 pluggy==1.7.0 psycopg-binary==3.3.11 psycopg==3.3.11 pyarrow==27.0.0
  Pygments==3.0.0 PyMySQL==1.2.4 PySocks==1.7.1 pytest-xdist==3.9.0 pytest==9.2.0 ruff==0.17.9
  selenium==4.51.0 sniffio==1.3.1 sortedcontainers==2.4.0 sqlglot==30.44.0 trio-websocket==0.12.2
  trio==0.35.0 types-PyMySQL==1.2.4.20261229 typing_extensions==4.16.0 urllib3==2.8.1
  websocket-client==1.9.2 wsproto==1.3.2
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Build
  - gxx=16.2.0
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - pkg-config=0.29.2
  - nodejs=26.2.0
  # Libraries
  - libpq=18.6
  - libadbc-driver-manager=1.10.0
  - libcurl=8.23.0
  - libarrow=23.0.1=*cpu
  - libparquet=23.0.1
  # Arrow loads these too, so it must be a build for the same versions.
  - aws-sdk-cpp=1.11.747
  - azure-identity-cpp=1.13.3
  - azure-storage-blobs-cpp=12.16.0
  - libgoogle-cloud-storage-devel=3.3.0
  - cli11=2.7.2
  - cpp-httplib=0.43.2
  - fmt=12.2.0
  - freetds=1.5.16
  - libabseil=20260107.1
  - nlohmann_json=3.12.0
  - librdkafka=2.14.1
  - libsqlite=3.54.1
  - mariadb-connector-c=3.4.8
  - openssl=3.6.5
  - prometheus-cpp=1.3.0
  - simdjson=4.6.11
  - unixodbc=2.3.14
  - xxhash=0.8.3
  - yaml-cpp=0.8.0
  - zlib=1.3.2
  - zstd=1.5.7
  # C++ tests and lint
  - gtest=1.18.0
  - clang-tools=22.1.0
  - clang-22=22.1.5
  # End-to-end tests, demo and benchmarks
  - python=3.15.1
  - pip
  - postgresql=18.6

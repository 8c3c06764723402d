# fakesnow, an emulator of Snowflake, for the tests. It needs a newer DuckDB than the others allow.
pip:
  anyio==4.17.0 cffi==2.1.1 click==8.5.1 cryptography==51.0.1 duckdb==2.0.1 fakesnow==0.15.2
  h11==0.16.0 idna==3.22 protobuf==6.33.6 pyarrow==27.0.0 pycparser==3.13 pytz==2026.6
  snowflake-connector-python==5.4.0 sqlglot==30.41.0 starlette==1.11.2 tomlkit==0.15.3
  uvicorn==0.59.1
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15.1
  - pip

# bqemulator and minilake, emulators of BigQuery and Databricks, for the tests.
# They pin a DuckDB that has no build for Python 3.15.
pip:
  aiofiles==25.1.0 alembic==1.21.0 annotated-doc==0.0.7 annotated-types==0.9.0 anyio==4.17.0
  asgiref==3.14.1 bqemulator==1.4.0 certifi==2026.10.19.post1 cffi==2.1.1 charset-normalizer==3.5.3
  click==8.5.1 cryptography==51.0.1 docker==7.2.0 duckdb==1.5.6 fastapi==0.172.0 fastavro==1.17.0
  google-api-core==2.47.0 google-auth==2.63.9 google-cloud-bigquery-storage==2.44.1
  googleapis-common-protos==1.76.1 grpcio-health-checking==1.80.1 grpcio-status==1.86.1
  grpcio-tools==1.80.1 grpcio==1.86.1 h11==0.16.0 httpcore==1.0.9 httptools==0.9.0 httpx==0.29.0
  idna==3.22 Mako==1.4.6 MarkupSafe==3.0.4 minilake==1.9.0 numpy==2.6.0 opentelemetry-api==1.46.2
  opentelemetry-exporter-http-transport==0.67b2 opentelemetry-exporter-otlp-common==0.67b2
  opentelemetry-exporter-otlp-proto-common==1.46.2 opentelemetry-exporter-otlp-proto-grpc==1.46.2
  opentelemetry-exporter-otlp-proto-http==1.46.2 opentelemetry-exporter-otlp==1.46.2
  opentelemetry-instrumentation-asgi==0.67b2 opentelemetry-instrumentation-fastapi==0.67b2
  opentelemetry-instrumentation-grpc==0.67b2 opentelemetry-instrumentation==0.67b2
  opentelemetry-proto==1.46.2 opentelemetry-sdk==1.46.2 opentelemetry-semantic-conventions==0.67b2
  opentelemetry-util-http==0.67b2 orjson==3.13.0 packaging==26.4 prometheus_client==0.27.0
  proto-plus==1.29.0 protobuf==6.33.6 pyarrow==27.0.0 pyasn1==0.6.5 pyasn1_modules==0.4.2
  pycparser==3.13 pydantic-settings==2.17.1 pydantic==2.14.4 pydantic_core==2.50.5 PyJWT==2.16.0
  python-dotenv==1.2.5 python-multipart==0.0.38 pytz==2026.6 PyYAML==6.0.5 requests==2.34.2
  setuptools==84.2.1 SQLAlchemy==2.1.11 sqlglot==30.11.0 starlette==1.11.2 structlog==26.1.0
  typing-inspection==0.4.5 typing_extensions==4.16.0 urllib3==2.8.1 uvicorn==0.59.1 uvloop==0.24.0
  watchfiles==1.3.0 websockets==17.4 wrapt==2.5.2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14.8
  - pip

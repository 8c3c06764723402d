# The tools that `./dev bench peers` races. Later wheels of ingestr download their program.
# connectorx has no build for Python 3.15.
pip:
  certifi==2026.10.19.post1 charset-normalizer==3.5.3 click==8.5.1 connectorx==0.4.6 croniter==8.0.1
  dlt==1.34.0 fsspec==2027.1.0 gitdb==4.0.12 GitPython==3.3.4 giturlparse==0.17.0 humanize==4.17.0
  idna==3.22 ingestr==1.1.21 jsonpath-ng==1.18.0 markdown-it-py==4.4.0 mdurl==0.1.2
  meteorjson==3.13.1 numpy==2.6.0 packaging==26.4 pathvalidate==3.3.1 pendulum==3.3.0 pluggy==1.7.0
  psycopg2-binary==2.9.13 pyarrow==27.0.0 Pygments==2.21.1 python-dateutil==4.0.0 pytz==2026.6
  PyYAML==6.0.5 requests==2.34.2 requirements-parser==0.15.0 rich-argparse==1.8.0 rich==15.0.0
  semver==3.2.2 setuptools==84.2.1 simplejson==4.4.0 sling-linux-amd64==1.4.11 smmap==5.0.3
  SQLAlchemy==2.1.11 sqlglot==30.44.0 tenacity==9.3.0 tomlkit==0.15.3 typing_extensions==4.16.0
  tzdata==2026.6 urllib3==2.8.1
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14.8
  - pip

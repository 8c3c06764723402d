# Emulators of S3, Azure Blob Storage and Google Cloud Storage, for the tests. conda-forge has only
# the first, so ./dev adds the packages that `npm` and `pip` name.
npm: azurite@3.38.0
pip: gcp-storage-emulator==2026.7.19 google-crc32c==1.9.1
channels:
  - conda-forge
  - nodefaults
dependencies:
  - minio-server=2025.01.20.14.49.07
  - nodejs=26.10.0
  - python=3.15.1
  - pip

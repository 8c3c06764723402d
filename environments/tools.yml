# What builds the packages, and checks the dashboard and the shell completions.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15.1
  - python-build=1.6.1
  - setuptools=84.0.0
  - wheel=0.48.0
  - rattler-build=0.63.0
  - patchelf=0.19.2
  - biome=2.4.10
  - fish=4.6.0
  - zsh=5.9

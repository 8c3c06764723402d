# libFuzzer, for ./dev fuzz.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clang-22=22.1.5
  - compiler-rt22=22.1.5

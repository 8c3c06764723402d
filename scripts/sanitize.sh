# shellcheck shell=bash
# Sourced by ./dev, inside its environment.

# Reports go to files, since a test may expect its process to fail, or kill it.
command_sanitize() {
  local what=${1:-} status=0 reports
  case $what in
    address) preset=sanitize ;;
    threads | engine) preset=sanitize-threads ;;
    *) fail "name what to sanitize: address, threads or engine" ;;
  esac
  build_directory=build/$preset
  reports=$root/$build_directory/reports
  rm -rf "$reports"
  mkdir -p "$reports"
  export TAILRACE_BINARY=$root/$build_directory/bin/tailrace TAILRACE_TEST_TIMEOUT_MULTIPLIER=4
  # Abseil's headers poison memory that its library, built without the sanitizer, then uses.
  export ASAN_OPTIONS="log_path='$reports/address':allow_user_poisoning=0"
  ASAN_OPTIONS+=":suppressions='$root/scripts/sanitizer_suppressions/address.txt'"
  export LSAN_OPTIONS="suppressions='$root/scripts/sanitizer_suppressions/leaks.txt':print_suppressions=0"
  export UBSAN_OPTIONS="log_path='$reports/undefined':print_stacktrace=1"
  # TSan cannot see the synchronization inside uninstrumented libraries.
  export TSAN_OPTIONS="log_path='$reports/threads':ignore_noninstrumented_modules=1"
  TSAN_OPTIONS+=":report_thread_leaks=0"  # Amazon's library leaves one to the end of the process.
  if [[ $what == engine ]]; then
    configure
    cmake --build --preset "$preset" --target tailrace_engine_tests
    "$build_directory/bin/tailrace_engine_tests" --gtest_brief=1 || status=$?
  else
    # Packages are made of the optimised build.
    command_test --ignore=tests/e2e/release/test_packages.py "${@:2}" || status=$?
  fi
  find "$reports" -type f -exec cat {} + | grep . && fail "the sanitizer's reports are in $reports"
  return "$status"
}

# shellcheck shell=bash
# Sourced by ./dev, inside its environment.

# Each line is compiled as one file: the parsers, and what they call.
fuzzed_sources() {
  echo src/common/*.cpp src/model/*/*.cpp
  echo src/formats/*.cpp
  echo tests/fuzz/*.cpp
  echo src/connectors/mysql/{charsets,codecs,option_file,target/json_numbers,types,url}.cpp \
    src/connectors/mysql/binlog/{binary_json,column_decoder,ddl_parser,event_spool,events,gtids}.cpp \
    src/connectors/mysql/binlog/{packed_values,position,row_images,table_map,transaction_assembler,wire}.cpp
  echo src/connectors/postgres/{codecs,nested_money,numeric,source/catalog,url}.cpp \
    src/connectors/postgres/replication/{gap_detection,lsn,pgoutput}.cpp src/spill/*.cpp
  echo src/{connectors/kafka/{client,url},service/cron_schedule}.cpp
  echo src/{odbc/url,stores/{local_store,location}}.cpp
  echo src/{connectors/sqlite/{generated_columns,key_representations},io/http_client,warehouse/url}.cpp
}

build_fuzzer() {
  local out=$1 clang unit=0 sources
  ensure_environment environments/fuzz.yml
  # NDEBUG_SANITIZER keeps Abseil's hash tables laid out as its compiled library has them.
  clang=("$(environment_prefix environments/fuzz.yml)/bin/clang-22" --driver-mode=g++
    --gcc-toolchain="$CONDA_PREFIX" --sysroot="$("$CXX" -print-sysroot)" -std=c++23 -O0 -g1
    "-fsanitize=fuzzer,address,undefined" -fno-sanitize-recover=all
    -D_GLIBCXX_ASSERTIONS -DNDEBUG_SANITIZER -I. -Isrc -isystem "$CONDA_PREFIX/include"
    -isystem "$CONDA_PREFIX/include/mariadb")
  rm -f "$out"/unit-*
  while read -ra sources; do
    printf '#include "%s"\n' "${sources[@]}" >"$out/unit-$((unit++)).cpp"
  done < <(fuzzed_sources)
  printf '%s\n' "$out"/unit-*.cpp |
    xargs --max-procs="$(nproc)" -I{} ccache "${clang[@]}" -c {} -o {}.o
  # Some of these files also have code that talks to a server, which no parser reaches.
  # shellcheck disable=SC2046
  "${clang[@]}" "$out"/unit-*.o -o "$out/fuzzer" -no-pie -Wl,--unresolved-symbols=ignore-all \
    -L"$CONDA_PREFIX/lib" -Wl,-rpath,"$CONDA_PREFIX/lib" -lsimdjson -lfmt -lcrypto -lpq -lrdkafka \
    -lcurl -lz -lzstd $(pkg-config --libs absl_strings absl_time absl_flat_hash_map)
}

# Takes the names of parsers, by default all, and then libFuzzer's own flags.
command_fuzz() {
  local out=build/fuzz parsers=() parser
  while [[ ${1:--} != -* ]]; do
    [[ -d tests/fuzz/seeds/$1 ]] || fail "there is no parser $1; tests/fuzz/seeds has their names"
    parsers+=("$1")
    shift
  done
  ((${#parsers[@]})) || mapfile -t parsers < <(ls tests/fuzz/seeds)
  mkdir -p "${parsers[@]/#/$out/corpus/}"
  build_fuzzer "$out"
  for parser in "${parsers[@]}"; do
    echo "fuzzing $parser"
    TAILRACE_FUZZ=$parser "$out/fuzzer" -artifact_prefix="$out/$parser-" -max_total_time=60 \
      -timeout=20 -verbosity=0 -print_final_stats=1 "$@" "$out/corpus/$parser" \
      "tests/fuzz/seeds/$parser"
  done
}

# shellcheck shell=bash
# Creates and enters the pinned conda-forge environments. Sourced by ./dev, which defines `fail`.

# Without symbolic links, so that an environment's path equals the prefix built into its programs.
cache=$(realpath --canonicalize-missing "${XDG_CACHE_HOME:-$HOME/.cache}/tailrace")

micromamba_release=2.9.0-0
declare -A micromamba_platform=([x86_64]=linux-64 [aarch64]=linux-aarch64)
declare -A micromamba_sha256=(
  [x86_64]=366cd9cd8be14df1ab8ed50352a82111082a36686b2d389fdb79a92c3fafb3e3
  [aarch64]=9f93b974adcb4d166996af969b6cd371287d1a3e52733704727884d9b74cb7a7
)

fail_without_installer() {
  fail "$1
  fix: install micromamba, mamba or conda, put it on PATH, and run this again"
}

download_micromamba() {
  local destination=$1 machine url
  machine=$(uname -m)
  [[ -v micromamba_platform[$machine] ]] ||
    fail_without_installer "no micromamba is pinned for $machine"
  url=https://github.com/mamba-org/micromamba-releases/releases/download
  url+=/$micromamba_release/micromamba-${micromamba_platform[$machine]}

  echo "Downloading micromamba $micromamba_release" >&2
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --output "$destination.part" "$url"
  elif command -v wget >/dev/null; then
    wget --quiet --output-document "$destination.part" "$url"
  else
    fail_without_installer "there is neither curl nor wget to download micromamba with"
  fi || fail_without_installer "could not download $url"

  [[ $(sha256sum <"$destination.part") == "${micromamba_sha256[$machine]} "* ]] ||
    fail_without_installer "$url does not have the pinned checksum"
  chmod +x "$destination.part"
  mv "$destination.part" "$destination"
}

# Runs micromamba, mamba or conda with the given arguments.
installer() {
  local name downloaded=$cache/micromamba-$micromamba_release
  for name in micromamba mamba conda; do
    if command -v "$name" >/dev/null; then
      "$name" "$@"
      return
    fi
  done
  [[ -x $downloaded ]] || download_micromamba "$downloaded"
  MAMBA_ROOT_PREFIX=$cache/mamba "$downloaded" "$@"
}

# Prints the path of the Maven project that FILE names, if any.
maven_project() {
  local name
  name=$(sed -n 's/^maven: //p' "$1")
  echo "${name:+${1%/*}/$name}"
}

# Prints the prefix of the environment that FILE describes.
environment_prefix() {
  local project
  project=$(maven_project "$1")
  echo "$cache/environments/$(cat "$1" ${project:+"$project"} | sha256sum | cut -c1-16)"
}

# Copies the dependencies of the Maven PROJECT into the environment at PREFIX.
add_jars() {
  local project=$1 prefix=$2 options=-XX:TieredStopAtLevel=1 store
  # conda-forge's Java has its own CA certificates. The other installers use the system's.
  for store in /etc/ssl/certs/java/cacerts /etc/pki/java/cacerts; do
    [[ ! -r $store ]] || options+=" -Djavax.net.ssl.trustStore=$store"
  done
  # Debezium names further repositories, from which nothing is needed.
  JAVA_HOME=$prefix/lib/jvm MAVEN_OPTS="$options ${MAVEN_OPTS:-}" "$prefix/bin/mvn" --batch-mode \
    --quiet --strict-checksums --ignore-transitive-repositories --file "$project" \
    -Dmaven.repo.local="$cache/maven" dependency:copy-dependencies -DincludeScope=runtime \
    -DoutputDirectory="$prefix/jars"
}

# Adds to the environment at PREFIX the packages of other registries that FILE names.
add_foreign_packages() {
  local file=$1 prefix=$2 package project wheels
  for package in $(sed -n 's/^npm: //p' "$file"); do
    PATH=$prefix/bin:$PATH npm install --global --prefix "$prefix" --ignore-scripts --no-audit \
      --no-fund --no-update-notifier --loglevel=error "$package"
  done
  project=$(maven_project "$file")
  [[ -z $project ]] || add_jars "$project" "$prefix"
  read -ra wheels < <(sed -n '/^pip:/,/^channels:/{/^channels:/d;s/^pip://;p}' "$file" | xargs)
  ((${#wheels[@]} > 0)) || return 0
  # PySpark is published only as a source archive.
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check --no-warn-script-location \
    --root-user-action=ignore --no-deps --only-binary=:all: --no-binary=pyspark "${wheels[@]}"
  # ADBC's driver manager searches this directory.
  find "$prefix/lib" -mindepth 2 \( -name 'libadbc_driver_*.so' -o -name libduckdb.so \) \
    -exec ln --symbolic {} "$prefix/lib" \;
}

# An environment cannot be renamed after its creation, so a marker file distinguishes a complete
# environment from an interrupted installation.
ensure_environment() {
  local file=$1 prefix packages
  prefix=$(environment_prefix "$file")
  [[ -e $prefix/.complete ]] && return
  command -v flock >/dev/null || fail "flock is missing: install util-linux"
  mkdir -p "$cache/environments"
  (
    if ! flock --nonblock 9; then
      echo "Waiting for another ./dev that is creating an environment" >&2
      flock 9
    fi
    [[ -e $prefix/.complete ]] && exit
    echo "Creating the environment of ${file##*/} in $prefix" >&2
    rm -rf "$prefix"
    # As arguments, because only then do all three installers ignore the user's own channels.
    mapfile -t packages < <(sed -n '/^dependencies:/,$s/^ *- //p' "$file")
    installer create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "${packages[@]}" >&2 || fail "could not install the packages of ${file##*/}"
    add_foreign_packages "$file" "$prefix" >&2
    touch "$prefix/.complete"
  ) 9>"$cache/environments/.lock"
}

# Makes the tools of the checkout at ROOT the ones that this shell runs.
enter_environment() {
  local root=$1
  ensure_environment "$root/environments/build.yml"
  CONDA_PREFIX=$(environment_prefix "$root/environments/build.yml")
  export CONDA_PREFIX PATH=$CONDA_PREFIX/bin:$PATH
  export CC=$CONDA_PREFIX/bin/gcc CXX=$CONDA_PREFIX/bin/g++
  # Paths are hashed relative to the checkout, so that every checkout shares the same entries.
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=true
  export PYTHONPATH=$root PYTHONNOUSERSITE=1
  unset PYTHONHOME
  export AWS_EC2_METADATA_DISABLED=true SNOWFLAKE_DISABLE_PLATFORM_DETECTION=true
}

# Exports TAILRACE_*_PREFIX for each server that has its own environment.
provide_servers() {
  local root=$1 entry file
  for entry in OLDEST_POSTGRES=oldest-postgres MYSQL8=mysql-8 MYSQL9=mysql-9 STORES=stores \
    SPARK=spark SNOWFLAKE=snowflake WAREHOUSES=warehouses KAFKA=kafka TOOLS=tools; do
    file=$root/environments/${entry#*=}.yml
    ensure_environment "$file"
    export "TAILRACE_${entry%=*}_PREFIX=$(environment_prefix "$file")"
  done
}

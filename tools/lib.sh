# shellcheck shell=bash
# What the scripts in this folder share. Source it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build=$root/build

# Installs those of the named Debian or Ubuntu packages that are missing.
install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian or Ubuntu, so nothing is installed. yoke needs the equivalents of: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package; do
    dpkg-query --show --showformat='${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  if ((EUID != 0)); then
    as_root=(sudo)
    # Without a terminal, sudo cannot ask for a password.
    [[ -t 0 ]] || as_root+=(--non-interactive)
  fi
  echo "Installing ${missing[*]}" >&2
  if ! { "${as_root[@]}" apt-get update -qq &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}"; } >/dev/null; then
    echo "They could not be installed. Run this, and then try again:" >&2
    echo "  sudo apt-get update && sudo apt-get install --no-install-recommends ${missing[*]}" >&2
    exit 1
  fi
}

# Installs Python packages into the virtual environment $1, once, and puts it first on the PATH. A new
# environment is for $VENV_PYTHON, or else for python3.
use_python_packages() {
  local environment=$root/$1 python=${VENV_PYTHON:-python3}
  shift
  local stamp
  stamp=$environment/installed-$(echo "$*" | cksum | cut -d' ' -f1)
  if [[ ! -e $stamp ]]; then
    install_packages python3-venv
    echo "Installing $* into $environment" >&2
    if ! { { [[ -x $environment/bin/pip ]] || "$python" -m venv "$environment"; } &&
      "$environment/bin/pip" install --quiet --disable-pip-version-check "$@"; } >&2; then
      echo "They could not be installed. Run this, and then try again:" >&2
      echo "  $python -m venv $environment && $environment/bin/pip install ${*@Q} && touch $stamp" >&2
      exit 1
    fi
    touch "$stamp"
  fi
  PATH=$environment/bin:$PATH
}

cuda_notice() { echo "$build/engine/cuda/notice.txt"; }
# Whether there is an nvcc or a driver, but the CUDA back end could not be configured.
lacks_cuda() { grep -qs . "$(cuda_notice)"; }

# The distributions' meson does not rebuild a CUDA file when a header changes. pyproject.toml has the same versions.
build_requirements=('meson>=1.12,<2' 'nanobind>=3.1,<4' 'cloudpickle>=3,<4' numpy)

install_build_packages() {
  install_packages g++ ninja-build pkg-config python3-dev doctest-dev libboost-context-dev libcli11-dev libeigen3-dev \
    libfmt-dev libgloo-dev libhwy-dev libopencv-core-dev libopencv-imgcodecs-dev libopencv-imgproc-dev libtbb-dev \
    libglib2.0-dev libjpeg-dev libopenjp2-7-dev libpng-dev libstb-dev libtiff-dev libwebp-dev \
    libpugixml-dev rapidjson-dev zlib1g-dev \
    libxxhash-dev libyaml-cpp-dev libzip-dev nlohmann-json3-dev \
    libopencv-videoio-dev libpango1.0-dev libprotozero-dev fonts-dejavu-core fonts-noto-core fonts-wqy-microhei
}

# Installs what the build needs, and sets it up. The arguments are meson's options.
configure() {
  install_build_packages
  use_python_packages .venv "${build_requirements[@]}"
  # NVIDIA's installer does not put nvcc on the PATH.
  PATH=$PATH:${CUDA_PATH:-${CUDA_HOME:-/usr/local/cuda}}/bin
  if [[ ! -e $build/build.ninja ]]; then
    meson setup "$build" "$root" "$@" >&2
  elif (($#)) || lacks_cuda; then
    meson setup --reconfigure "$build" "$root" "$@" >&2
  fi
}

# No more than there are cores and 2 GiB shares of memory.
job_count() {
  awk -v cores="$(nproc)" '/^MemAvailable/ { n = int($2 / 2097152); print (n < 1 ? 1 : n < cores ? n : cores) }' /proc/meminfo
}

show_cuda_notice() {
  lacks_cuda || return 0
  local rule='**********************************************************************************************'
  printf '%s\n' "$rule" "$(fold --spaces --width=${#rule} "$(cuda_notice)")" "$rule" >&2
}

# Builds ninja's targets.
compile() {
  ninja -C "$build" -j "$(job_count)" "$@" >&2
  show_cuda_notice
}

# Sourced by the other scripts. Moves to the repository's root, and installs what is missing.

cd "$(dirname "$0")/.."
target=${CARGO_TARGET_DIR:-$PWD/target}
PATH=$PATH:$HOME/.cargo/bin

# need COMMAND PACKAGE: installs a Debian package unless its command is there.
need() {
    command -v "$1" >/dev/null && return
    if ! command -v apt-get >/dev/null; then
        echo "Install $1, and run this again." >&2
        exit 1
    fi
    as_root apt-get update -qq
    as_root apt-get install -qqy "$2"
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# python_with PACKAGE...: puts a Python that has these packages first on the path.
python_with() {
    need python3 python3-venv
    [ -x "$target/venv/bin/pip" ] || python3 -m venv "$target/venv"
    "$target/venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    PATH=$target/venv/bin:$PATH
}

# from_conda FOLDER COMMAND PACKAGE...: installs from conda-forge unless the command is there.
from_conda() {
    PATH=$PATH:$target/$1/bin
    command -v "$2" >/dev/null && return
    local conda
    conda=$(command -v micromamba || command -v mamba || command -v conda) || {
        echo "Put $2 on the path, or install micromamba, which will fetch it." >&2
        exit 1
    }
    "$conda" create --yes --quiet --prefix "$target/$1" --override-channels -c conda-forge "${@:3}"
}

need_minio() {
    from_conda minio minio minio-server
}

need_azurite() {
    PATH=$PATH:$target/azurite/node_modules/.bin
    from_conda node npm nodejs
    command -v azurite-blob >/dev/null || npm install --silent --prefix "$target/azurite" azurite
}

# Debian keeps the server's programs off the path.
need_postgres() {
    local debian=(/usr/lib/postgresql/*/bin/initdb)
    [ -x "${debian[0]}" ] || need initdb postgresql
}

# Debian's package would start a server too, so it is only unpacked.
need_promtool() {
    PATH=$PATH:$target/prometheus/usr/bin
    command -v promtool >/dev/null && return
    if ! command -v apt-get >/dev/null; then
        echo "Install promtool, and run this again." >&2
        exit 1
    fi
    mkdir -p "$target/prometheus"
    (
        cd "$target/prometheus"
        package=$(apt-cache show promtool >/dev/null 2>&1 && echo promtool || echo prometheus)
        apt-get download -qq "$package" || { as_root apt-get update -qq && apt-get download -qq "$package"; }
        dpkg-deb --extract ./*.deb . && rm ./*.deb
    )
}

# install_wheel PROFILE: builds the wheel, and installs it in that Python.
install_wheel() {
    python_with maturin
    rm -rf "$target/wheels"
    maturin build --profile "$1" --strip --auditwheel skip --compression-method stored --out "$target/wheels"
    pip install --quiet --disable-pip-version-check --force-reinstall --no-deps "$target"/wheels/*.whl
}

need cc build-essential
# librdkafka and OpenSSL are built from source.
need make build-essential
need g++ build-essential
need perl perl
if ! command -v cargo >/dev/null; then
    need curl curl
    curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path
fi

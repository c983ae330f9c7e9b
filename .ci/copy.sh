# Moves to a temporary copy of the project, which is removed on exit.
cd "$(dirname "$0")/.."
if [ -z "${DRMG_REFERENCE_DATA:-}" ] && [ -d ../shared/data ]; then
  DRMG_REFERENCE_DATA=$(cd ../shared/data && pwd)
  export DRMG_REFERENCE_DATA
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
mkdir "$scratch/drmg"
git ls-files -z --cached --others --exclude-standard | tar --null --ignore-failed-read -T - -c | tar -x -C "$scratch/drmg"
cd "$scratch/drmg"
unset PYTHONPATH
export NUMBA_CACHE_DIR="$scratch/kernels"

"""`python -m yoke` is the yoke command, for an environment whose scripts are not on the PATH."""

import _yoke_launcher

if __name__ == "__main__":
    _yoke_launcher.main()

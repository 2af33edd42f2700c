"""twogate reports what is both outside its baseline and felt by users.

The public interface is the command line and its JSON. In Python only `__version__` and the two
entry points in `twogate.cli` are public; every other module may change in any release.
"""

__version__ = "0.3.0"
__all__ = ["__version__"]

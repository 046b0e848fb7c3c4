"""The last resort for a user's class or function without source, as after `exec` or at a prompt."""

import base64
import inspect
import pickle
import sys

import cloudpickle

_STATEMENT = """# {name} had no source, so this is its compiled code, with the values that it uses.
import base64, pickle, sys
if sys.version_info[:2] != ({major}, {minor}):
    raise ImportError("{name} was saved for Python {major}.{minor}")
{name} = pickle.loads(base64.b64decode({data!r}))"""


def statement(name: str, value: object) -> str:
    """Python that defines `name` as `value`; "" if there is none."""
    is_code = inspect.isclass(value) or inspect.isfunction(value)
    # What belongs to a file would be pickled as a mere reference to that file.
    if not is_code or value.__module__ not in ("__main__", "builtins", None):
        return ""
    try:
        data = base64.b64encode(cloudpickle.dumps(value))
    except (TypeError, pickle.PicklingError):
        return ""
    # Otherwise loading in this process would overwrite the methods of the user's live class.
    cloudpickle.cloudpickle._DYNAMIC_CLASS_TRACKER_BY_ID.clear()
    major, minor = sys.version_info[:2]
    return _STATEMENT.format(name=name, major=major, minor=minor, data=data)

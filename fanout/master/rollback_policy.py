"""Decides what happens to a hook that fails during its version's rollback window."""

from collections.abc import Collection

from fanout.control.reports import Version
from fanout.handlers.overrides import HookAction

MIN_ERRORS = 3
FAIL_CLOSED_EFFECTS = {
    "on_publish": "publishers are refused",
    "on_play": "viewers are refused",
    "on_frame": "frames are dropped",
}
"""The hooks that are never rolled back automatically: an earlier one may let more through."""
AFFECTED_HOOKS = {"on_stream_start": "on_frame", "on_viewer_slow": "on_play"}
"""An earlier `on_stream_start` could set the state that `on_frame` decides by, and an earlier
`on_viewer_slow` could move a viewer to a stream that `on_play` refuses."""


def find_failing_hooks(version: Version) -> dict[str, str]:
    """The hooks that fail in most of their calls, each with that cause as text."""
    return {
        hook: f"failed in {errors} of {version.calls[hook]} calls"
        for hook, errors in version.errors.items()
        if errors >= MIN_ERRORS and errors > version.calls[hook] / 2
    }


def choose_action(
    hook: str, has_hung: bool, previous_version: int, running_hooks: Collection[str]
) -> tuple[HookAction, str]:
    """Returns the action, and its description for the log and the console."""
    remedy = "until `fanout reload` or `fanout rollback`"
    if effect := FAIL_CLOSED_EFFECTS.get(hook):
        if has_hung:
            return "disabled", f"is disabled: all {effect} {remedy}"
        return "kept", f"is not rolled back: {effect} whenever it fails, {remedy}"
    if (affected := AFFECTED_HOOKS.get(hook)) in running_hooks:
        if has_hung:
            return "disabled", f"is disabled {remedy}"
        return "kept", f"is not rolled back, since that could weaken {affected}"
    if hook == "code_change":  # it has already run
        return "kept", "is not rolled back: those streams keep their earlier state"
    target = f"v{previous_version}" if previous_version else "no handler"
    return "rolled back", f"was rolled back to {target} automatically; the other hooks stay"

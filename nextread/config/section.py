"""What all sections of the config share."""

import msgspec


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A table of the config. The string under each field is its entry in the settings reference."""

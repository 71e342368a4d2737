"""The colours of all pictures. None carries a meaning that a sign or a word does not carry too."""

from typedflow.pictures.labels import Change

INK = "#1f2328"
FAINT = "#656d76"
STAGE_FILL = "#ddeaff"
STAGE_LINE = "#3b6fb6"
TERMINAL_FILL = "#f0f1f3"
CLUSTER_FILL = "#fafbfc"
CLUSTER_LINE = "#afb8c1"
UNVERIFIED = "#bc4c00"
ALARM = "#a40e26"
ALARM_FILL = "#ffe3e0"
CHANGES = {Change.NONE: INK, Change.ADDED: "#1a7f37", Change.CHANGED: "#0550ae", Change.REMOVED: "#cf222e"}

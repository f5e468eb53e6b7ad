"""The kinds of tunnel. A `Hello` names a module here, whose `async admit(node, caller, hello)` gives an `Admission`."""

"""What `--record` and `--notify` add to a check: incident rows, issues and notifications.

`track.py` alone decides what is the same trouble and when it is over. Rows, issues and each
channel give it the troubles that they know of, and act on the events that it returns:

| A trouble is | When                                                 | Then                 |
|--------------|------------------------------------------------------|----------------------|
| ended        | users no longer feel it                              | its row gets its end |
| recovered    | it has stayed away for `all_clear`; a skill succeeds | the all-clear is due |
| closed       | it has stayed away for `reopen`; a second success    | it leaves its issue  |
"""

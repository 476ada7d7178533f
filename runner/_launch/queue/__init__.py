"""Jobs in any scheduler's queue. `scheduler` lists the little that is asked of one.

On the login node, `arrays` groups the jobs, `launcher` submits them, `ledger` records that, and
`watch` waits. On the nodes, `task` runs one task's jobs.
"""

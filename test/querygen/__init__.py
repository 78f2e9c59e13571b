"""Random queries over hostile data, run on foreign tables and on their local twins.

dice         random choices that can be replayed and shrunk
tables       the tables and their rows
expressions  typed expressions, from the forms in templates
selects      queries whose answer does not depend on the plan
cases        a query or an INSERT, with what its comparison must allow
twins        running a case on both sides
verdict      whether two outcomes agree
"""

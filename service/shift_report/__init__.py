"""The report of one shift, from the history, the journal and the billet records."""

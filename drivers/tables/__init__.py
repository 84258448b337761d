"""Tables as plants save them: CSV, delimited text and workbooks."""

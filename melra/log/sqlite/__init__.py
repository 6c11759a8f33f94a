"""The store on SQLite, through APSW."""

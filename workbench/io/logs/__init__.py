"""Access logs and event tables: from lines to requests, and from requests to sessions."""

-- The workers log in from other containers.
RENAME USER cdc@'127.0.0.1' TO cdc@'%';

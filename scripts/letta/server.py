"""Starts Letta on HOST PORT, with its tables made and its own look-ups on the internet refused."""

import os
import sys

host, port = sys.argv[1:]


def refuse_other_hosts(event: str, arguments: tuple) -> None:
    """Letta fetches price lists and tokenizer data as it starts, and does without them."""
    if event == "socket.getaddrinfo" and os.fsdecode(arguments[0] or host) not in (
        host,
        "127.0.0.1",
    ):
        raise OSError(f"{arguments[0]} is not this machine")


def make_tables() -> None:
    """Letta's wheel holds no migrations."""
    import sqlalchemy
    from letta.orm import Base

    address = os.environ["LETTA_PG_URI"].partition("?")[0]
    with sqlalchemy.create_engine(address).begin() as database:
        database.exec_driver_sql("CREATE EXTENSION IF NOT EXISTS vector")
        Base.metadata.create_all(database)
        database.exec_driver_sql("CREATE SEQUENCE IF NOT EXISTS message_seq_id")
        database.exec_driver_sql(
            "ALTER TABLE messages ALTER sequence_id SET DEFAULT nextval('message_seq_id')"
        )


def serve() -> None:
    from letta.server.rest_api.app import start_server

    start_server(host=host, port=int(port))


sys.addaudithook(refuse_other_hosts)
make_tables()
serve()

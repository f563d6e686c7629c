"""From release.toml to stores. Nothing here does I/O, fails, or imports a heavy library unasked."""

from runner.release.settings import Config
from runner.stores.database import Database
from runner.stores.directory import DirectoryStore
from runner.stores.ledgers import FileLedger, TableLedger
from runner.stores.mappings import MappingTable
from runner.stores.postgresql import Postgresql
from runner.stores.protocols import LedgerStore, MappingStore, ObjectStore
from runner.stores.s3 import S3Store
from runner.stores.sqlite import Sqlite


def open_objects(config: Config) -> ObjectStore:
    media = config.media
    assert media is not None
    return DirectoryStore(config.store_folder, media.store) if config.store_folder else S3Store(media)


def open_mappings(config: Config) -> MappingStore:
    return MappingTable(_database(config, config.mappings.store), config.site.identity)


def open_ledger(config: Config) -> LedgerStore:
    if config.ledger.store and config.ledger.is_s3:
        from runner.stores.s3_ledger import BucketLedger  # botocore is slow to import

        return BucketLedger(config.ledger.store, config.ledger.endpoint, config.site.identity)
    if config.ledger.store:
        return TableLedger(_database(config, config.ledger.store), config.site.identity)
    if folder := config.deploy.ledger_folder():
        return FileLedger(folder)
    return TableLedger(_database(config, config.mappings.store), config.site.identity)


def _database(config: Config, url: str) -> Database:
    return Sqlite(url, file) if (file := config.sqlite_file(url)) else Postgresql(url)

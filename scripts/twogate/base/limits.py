"""The largest inputs accepted. Each is far above real use; docs/configuration.md lists them."""

MIB = 1 << 20

DATA_FILE_BYTES = 4096 * MIB  # a metrics file, after unpacking; it is read in chunks
LOG_FILE_BYTES = 512 * MIB  # a run log or transcript, after unpacking
DOCUMENT_BYTES = 128 * MIB  # a Markdown file
STATE_FILE_BYTES = 16 * MIB  # a JSON or YAML file
LINE_BYTES = 8 * MIB  # in a metrics file or a log
LOG_LINES = 5_000_000  # in a run log or transcript
MARKDOWN_LINE = 100_000  # characters
MARKDOWN_LINES = 4_000_000
MARKDOWN_BLOCKS = 500_000  # headings, paragraphs, list items, tables and so on, in one file
GIT_OUTPUT_BYTES = 256 * MIB  # of one git command
SERIES = 100_000  # in one healthcheck
NESTING = 64  # levels of JSON, YAML, TOML or Markdown
YAML_VALUES = 200_000  # in one document, with its aliases written out
REPLY_BYTES = 256 * MIB  # one HTTP reply, after unpacking
SAMPLES = 5_000_000  # of one series in a metrics file
UNPACK_RATIO = 500  # how many times its own size a gzipped metrics file may unpack to

//go:build cgo

#include "sweep.h"

#include <stdlib.h>
#include <string.h>

enum { enough_text = 512 << 10, steps_between_looks = 10000 };

static __thread sqlite3 *last_opened;

static int note_connection(sqlite3 *db, char **error, const void *api) {
  last_opened = db;
  return SQLITE_OK;
}

void refold_note_connections(void) { sqlite3_auto_extension((void (*)(void))note_connection); }

sqlite3 *refold_take_connection(void) {
  sqlite3 *db = last_opened;
  last_opened = NULL;
  return db;
}

int refold_bind_text(sqlite3_stmt *stmt, int place, const char *text, int size) {
  void (*transient)(void *) = (void (*)(void *))-1;
  return sqlite3_bind_text(stmt, place, size == 0 ? "" : text, size, transient);
}

static int append(refold_text *text, const void *bytes, size_t size) {
  if (text->size + size > text->room) {
    size_t room = 2 * text->size + size;
    char *larger = realloc(text->bytes, room);
    if (larger == NULL) return SQLITE_NOMEM;
    text->bytes = larger;
    text->room = room;
  }
  memcpy(text->bytes + text->size, bytes, size);
  text->size += size;
  return SQLITE_OK;
}

// SQLite lets a column's value be read like this on a connection that one thread uses at a time.
static int read_cell(sqlite3_value *value, refold_cell *cell, refold_text *text) {
  cell->type = sqlite3_value_type(value);
  switch (cell->type) {
    case SQLITE_NULL:
      return SQLITE_OK;
    case SQLITE_INTEGER:
      cell->number.integer = sqlite3_value_int64(value);
      return SQLITE_OK;
    case SQLITE_FLOAT:
      cell->number.real = sqlite3_value_double(value);
      return SQLITE_OK;
  }
  // Text is UTF-8 in every database that refold opens, so it can be read as a blob, with no copy to end it.
  const void *bytes = sqlite3_value_blob(value);
  cell->size = sqlite3_value_bytes(value);
  if (cell->size == 0) return SQLITE_OK;
  return bytes == NULL ? SQLITE_NOMEM : append(text, bytes, cell->size);
}

static int read_row(sqlite3_stmt *stmt, int width, refold_cell *cells, refold_text *text) {
  int code = sqlite3_step(stmt);
  for (int column = 0; code == SQLITE_ROW && column < width; column++) {
    if (read_cell(sqlite3_column_value(stmt, column), &cells[column], text) != SQLITE_OK) code = SQLITE_NOMEM;
  }
  return code;
}

static int should_stop(void *stop) { return __atomic_load_n((int32_t *)stop, __ATOMIC_RELAXED); }

int refold_fill(sqlite3 *db, sqlite3_stmt *stmt, refold_cell *cells, int room, int *filled, refold_text *text, int32_t *stop) {
  int width = sqlite3_column_count(stmt);
  int code = SQLITE_ROW;
  *filled = 0;
  text->size = 0;
  sqlite3_progress_handler(db, steps_between_looks, should_stop, stop);
  while (code == SQLITE_ROW && *filled + width <= room && text->size < enough_text) {
    code = read_row(stmt, width, cells + *filled, text);
    if (code == SQLITE_ROW) *filled += width;
  }
  sqlite3_progress_handler(db, 0, NULL, NULL);
  return code;
}

// The C half of sweep.go, which steps through many rows in one call.

#include <stddef.h>
#include <stdint.h>

// These are from SQLite's public interface. Its header is inside the driver's module, where no other
// package can include it. The linker finds the functions in whichever SQLite the driver uses.
typedef struct sqlite3 sqlite3;
typedef struct sqlite3_stmt sqlite3_stmt;
typedef struct sqlite3_value sqlite3_value;

enum { SQLITE_OK = 0, SQLITE_NOMEM = 7, SQLITE_ROW = 100, SQLITE_DONE = 101 };
enum { SQLITE_INTEGER = 1, SQLITE_FLOAT, SQLITE_TEXT, SQLITE_BLOB, SQLITE_NULL };

int sqlite3_auto_extension(void (*)(void));
int sqlite3_prepare_v2(sqlite3 *, const char *, int, sqlite3_stmt **, const char **);
int sqlite3_bind_int64(sqlite3_stmt *, int, long long);
int sqlite3_bind_text(sqlite3_stmt *, int, const char *, int, void (*)(void *));
int sqlite3_step(sqlite3_stmt *);
int sqlite3_finalize(sqlite3_stmt *);
int sqlite3_column_count(sqlite3_stmt *);
sqlite3_value *sqlite3_column_value(sqlite3_stmt *, int);
int sqlite3_value_type(sqlite3_value *);
int sqlite3_value_bytes(sqlite3_value *);
long long sqlite3_value_int64(sqlite3_value *);
double sqlite3_value_double(sqlite3_value *);
const void *sqlite3_value_blob(sqlite3_value *);
void sqlite3_progress_handler(sqlite3 *, int, int (*)(void *), void *);
int sqlite3_extended_errcode(sqlite3 *);
const char *sqlite3_errmsg(sqlite3 *);

// refold_cell is one value. The bytes of text or of a blob come next in its page's text.
typedef struct {
  union {
    long long integer;
    double real;
  } number;
  int type;
  int size;
} refold_cell;

// refold_text is a block of memory that grows. Its owner frees the bytes.
typedef struct {
  char *bytes;
  size_t size, room;
} refold_text;

// refold_note_connections has each thread remember the last connection that it opens.
void refold_note_connections(void);

// refold_take_connection returns that connection and forgets it, or returns NULL.
sqlite3 *refold_take_connection(void);

// refold_bind_text binds a copy of some text.
int refold_bind_text(sqlite3_stmt *stmt, int place, const char *text, int size);

// refold_fill reads rows until the cells are used up or the text is long enough, and sets *filled to the
// number of cells in whole rows. It returns SQLITE_ROW if more may follow. It gives up once *stop is set.
int refold_fill(sqlite3 *db, sqlite3_stmt *stmt, refold_cell *cells, int room, int *filled, refold_text *text, int32_t *stop);

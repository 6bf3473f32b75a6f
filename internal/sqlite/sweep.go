//go:build cgo

package sqlite

// #include <stdlib.h>
// #include "sweep.h"
import "C"

import (
	"context"
	"database/sql/driver"
	"io"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"github.com/mattn/go-sqlite3"

	"github.com/refold/refold/internal/data"
)

// The driver makes a call into C for each row, and allocates for each value. A sweep does each once for a
// page of rows. It needs the connection's handle, which the driver keeps to itself, but which SQLite
// gives to any automatic extension.

// handles has the *C.sqlite3 of each of refold's connections, by a weak pointer to the driver's.
var handles sync.Map

var noteConnections = sync.OnceFunc(func() { C.refold_note_connections() })

// openNotingHandle opens a connection that can be swept, unless this SQLite has no automatic extensions.
func openNotingHandle(d driver.Driver, dsn string) (driver.Conn, error) {
	noteConnections()
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	C.refold_take_connection() // This thread may have opened one for the host program.
	opened, err := d.Open(dsn)
	handle := C.refold_take_connection()
	if conn, isOpen := opened.(*sqlite3.SQLiteConn); isOpen && handle != nil {
		key := weak.Make(conn)
		handles.Store(key, handle)
		runtime.AddCleanup(conn, func(key weak.Pointer[sqlite3.SQLiteConn]) { handles.Delete(key) }, key)
	}
	return opened, err
}

// The first page has room for the widest row. Later ones are larger, since the scheduler hands the
// thread's work to another during each long call into C.
const firstPageCells, mostPageCells = 2048, 32768

// sweep is a result that is read by the C in sweep.c.
type sweep struct {
	ctx   context.Context //nolint:containedctx // It governs the result, as in database/sql.
	db    *C.sqlite3
	stmt  *C.sqlite3_stmt
	cells []C.refold_cell
	text  *C.refold_text
	// stop is set when the context ends, since one step can take long.
	stop    *int32
	unwatch func() bool
}

// openSweep leaves to the driver a connection with no handle, and an argument of a rarer class.
func openSweep(ctx context.Context, conn *sqlite3.SQLiteConn, sql string, args []data.Value) (result, error) {
	handle, _ := handles.Load(weak.Make(conn))
	db, hasHandle := handle.(*C.sqlite3)
	if !hasHandle || slices.ContainsFunc(args, func(v data.Value) bool { return v.Class != data.ClassInt && v.Class != data.ClassText }) {
		return openDriverRows(ctx, conn, sql, args)
	}
	s := &sweep{ctx: ctx, db: db, cells: make([]C.refold_cell, firstPageCells), text: new(C.refold_text), stop: new(int32)}
	s.unwatch = context.AfterFunc(ctx, func() { atomic.StoreInt32(s.stop, 1) })
	if code := s.prepare(sql, args); code != C.SQLITE_OK {
		defer s.close()
		return nil, s.failure(code)
	}
	return s, nil
}

func (s *sweep) prepare(sql string, args []data.Value) C.int {
	var stmt *C.sqlite3_stmt
	code := C.sqlite3_prepare_v2(s.db, chars(sql), C.int(len(sql)), &stmt, nil) //nolint:gocritic // It sees the code that cgo generates.
	s.stmt = stmt
	for i := 0; i < len(args) && code == C.SQLITE_OK; i++ {
		if v := args[i]; v.Class == data.ClassInt {
			code = C.sqlite3_bind_int64(stmt, C.int(i+1), C.longlong(v.Int))
		} else {
			code = C.refold_bind_text(stmt, C.int(i+1), chars(v.Text), C.int(len(v.Text)))
		}
	}
	return code
}

func chars(text string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(text))) }

func (s *sweep) width() int { return int(C.sqlite3_column_count(s.stmt)) }

func (s *sweep) fill(page []data.Value) ([]data.Value, error) {
	if err := s.ctx.Err(); err != nil {
		return page, err
	}
	var filled C.int
	code := C.refold_fill(s.db, s.stmt, &s.cells[0], C.int(len(s.cells)), &filled, s.text, (*C.int32_t)(s.stop))
	text := string(unsafe.Slice((*byte)(unsafe.Pointer(s.text.bytes)), s.text.size))
	page = slices.Grow(page, int(filled))
	for _, cell := range s.cells[:filled] {
		var v data.Value
		switch cell._type {
		case C.SQLITE_INTEGER, C.SQLITE_FLOAT: // The classes have SQLite's numbers, and a real is held as its bits.
			v = data.Value{Class: data.Class(cell._type), Int: *(*int64)(unsafe.Pointer(&cell.number))}
		case C.SQLITE_TEXT, C.SQLITE_BLOB:
			v = data.Value{Class: data.Class(cell._type), Text: text[:cell.size]}
			text = text[cell.size:]
		}
		page = append(page, v)
	}
	switch code {
	case C.SQLITE_ROW:
		if len(s.cells) < mostPageCells {
			s.cells = make([]C.refold_cell, 2*len(s.cells))
		}
		return page, nil
	case C.SQLITE_DONE:
		return page, io.EOF
	}
	return page, s.failure(code)
}

func (s *sweep) failure(code C.int) error {
	if err := s.ctx.Err(); err != nil {
		return err
	}
	if code == C.SQLITE_NOMEM {
		return sqlite3.Error{Code: sqlite3.ErrNomem}
	}
	codes := sqlite3.Error{Code: sqlite3.ErrNo(code & 0xff), ExtendedCode: sqlite3.ErrNoExtended(C.sqlite3_extended_errcode(s.db))}
	return sweepError{codes: codes, message: C.GoString(C.sqlite3_errmsg(s.db))}
}

func (s *sweep) close() {
	s.unwatch()
	C.sqlite3_finalize(s.stmt)
	C.free(unsafe.Pointer(s.text.bytes))
}

// sweepError stands for the driver's error, to which no other package can give a message.
type sweepError struct {
	codes   sqlite3.Error
	message string
}

func (e sweepError) Error() string   { return e.message }
func (e sweepError) Unwrap() []error { return []error{e.codes} }

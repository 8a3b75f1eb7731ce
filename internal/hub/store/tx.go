package store

import (
	"crypto/rand"
	"database/sql/driver"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
)

// ErrNotText refuses a value that PostgreSQL cannot hold, on both databases.
var ErrNotText = errors.New("text must be UTF-8 without NUL characters")

// A Tx is a transaction. The package's comment says how it handles errors.
type Tx struct {
	Now Time // when it began

	session session
	dialect dialect
	topics  map[string]bool
	err     error
}

// NewID returns a random id of 24 hex digits.
func NewID() string {
	var id [12]byte
	rand.Read(id[:])
	return hex.EncodeToString(id[:])
}

// Notify wakes the topic's watchers once the transaction has committed.
func (tx *Tx) Notify(topic string) {
	if topic != "" {
		tx.topics[topic] = true
	}
}

func (tx *Tx) fail(err error) bool {
	if tx.err == nil {
		tx.err = err
	}
	return tx.err != nil
}

func (tx *Tx) ready(args []any) bool {
	for _, arg := range args {
		if text, ok := arg.(string); ok && (strings.ContainsRune(text, 0) || !utf8.ValidString(text)) {
			tx.fail(ErrNotText)
		}
	}
	return tx.err == nil
}

// exec returns the number of rows changed.
func (tx *Tx) exec(query string, args ...any) int64 {
	if !tx.ready(args) {
		return 0
	}
	result, err := tx.session.exec(query, args)
	if tx.fail(err) {
		return 0
	}
	n, err := result.RowsAffected()
	tx.fail(err)
	return n
}

// all returns a query's rows; fields says where in a T each column goes.
func all[T any](tx *Tx, fields func(*T) []any, query string, args ...any) []T {
	if !tx.ready(args) {
		return nil
	}
	rows, err := tx.session.query(query, args)
	if tx.fail(err) {
		return nil
	}
	defer rows.Close()
	var list []T
	for rows.Next() {
		var row T
		if tx.fail(rows.Scan(fields(&row)...)) {
			return nil
		}
		list = append(list, row)
	}
	if tx.fail(rows.Err()) {
		return nil
	}
	return list
}

// one returns a query's first row, or nil.
func one[T any](tx *Tx, fields func(*T) []any, query string, args ...any) *T {
	if list := all(tx, fields, query, args...); len(list) > 0 {
		return &list[0]
	}
	return nil
}

// column returns the rows of a query of one column.
func column[T any](tx *Tx, query string, args ...any) []T {
	return all(tx, func(v *T) []any { return []any{v} }, query, args...)
}

// value returns the first of those, or zero.
func value[T any](tx *Tx, query string, args ...any) (v T) {
	if list := column[T](tx, query, args...); len(list) > 0 {
		v = list[0]
	}
	return v
}

// asJSON keeps a value in a text column. To be read, it must hold a pointer.
type asJSON struct{ v any }

func (j asJSON) Value() (driver.Value, error) {
	data, err := json.Marshal(j.v)
	return string(data), err
}

func (j asJSON) Scan(src any) error {
	text, ok := src.(string)
	if !ok {
		return fmt.Errorf("found %T where JSON text belongs", src)
	}
	return json.Unmarshal([]byte(text), j.v)
}

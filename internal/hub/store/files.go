package store

import (
	"bytes"
	"database/sql/driver"
)

// A File describes an upload.
type File struct {
	ID, PodID         string
	Name, ContentType string
	Size              int64
	Created           Time
}

const selectFile = `SELECT id, pod_id, name, content_type, size, created_at FROM files `

func (f *File) fields() []any {
	return []any{&f.ID, &f.PodID, &f.Name, &f.ContentType, &f.Size, &f.Created}
}

// blob keeps an empty file from turning into NULL.
type blob []byte

func (b blob) Value() (driver.Value, error) {
	if b == nil {
		return []byte{}, nil
	}
	return []byte(b), nil
}

func (b *blob) Scan(src any) error {
	data, _ := src.([]byte) // SQLite gives nil for an empty one
	*b = bytes.Clone(data)
	return nil
}

// AddFile stores a file in the database, where every hub process finds it.
func (tx *Tx) AddFile(f File, content []byte) {
	tx.exec(`INSERT INTO files VALUES ($1, $2, $3, $4, $5, $6, $7)`, f.ID, f.PodID, f.Name, f.ContentType, f.Size, f.Created, blob(content))
}

// File returns the file with that id, or nil.
func (tx *Tx) File(id string) *File { return one(tx, (*File).fields, selectFile+`WHERE id = $1`, id) }

// FileContent returns a file's bytes.
func (tx *Tx) FileContent(id string) []byte {
	return value[blob](tx, `SELECT content FROM files WHERE id = $1`, id)
}

// FilePiece returns up to size of a file's bytes, from an offset.
func (tx *Tx) FilePiece(id string, offset, size int64) []byte {
	return value[blob](tx, `SELECT substr(content, $2, $3) FROM files WHERE id = $1`, id, offset+1, size)
}

// Files returns a pod's newest files.
func (tx *Tx) Files(podID string, limit int) []File {
	return all(tx, (*File).fields, selectFile+`WHERE pod_id = $1 ORDER BY created_at DESC, id LIMIT $2`, podID, limit)
}

// FileUsage returns the number and total size of a pod's files.
func (tx *Tx) FileUsage(podID string) (count int, size int64) {
	one(tx, func(*struct{}) []any { return []any{&count, &size} },
		`SELECT count(*), CAST(coalesce(sum(size), 0) AS BIGINT) FROM files WHERE pod_id = $1`, podID)
	return count, size
}

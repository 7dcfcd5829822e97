package bundle

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"regexp"
	"slices"

	"github.com/longhaul-tests/longhaul/internal/protocol"
)

// A blob is stored in parts, so that neither side holds more than one in memory.
const partSize = 4 << 20

var digestForm = regexp.MustCompile(`^[0-9a-f]{64}$`)

// No run's folder can have this name.
func blobPrefix(b *protocol.Blob) string { return "~files/" + b.Digest }

func partName(offset int64) string { return fmt.Sprintf("%06d", offset/partSize+1) }

// NewBlob names a zip by its content.
func NewBlob(content io.ReaderAt, size int64) (*protocol.Blob, error) {
	sum := sha256.New()
	_, err := io.Copy(sum, io.NewSectionReader(content, 0, size))
	return &protocol.Blob{Digest: hex.EncodeToString(sum.Sum(nil)), Size: size, Content: content}, err
}

// Store is the part of a results store that an upload needs.
type Store interface {
	// Create fails with fs.ErrExist if the key has an object.
	Create(ctx context.Context, key string, content []byte) error
	// List gives the names directly under a prefix.
	List(ctx context.Context, prefix string) ([]string, error)
}

// Upload sends the parts that the store lacks.
func Upload(ctx context.Context, s Store, b *protocol.Blob) error {
	stored, err := s.List(ctx, blobPrefix(b))
	part := make([]byte, min(partSize, b.Size))
	for offset := int64(0); offset < b.Size && err == nil; offset += partSize {
		if slices.Contains(stored, partName(offset)) {
			continue
		}
		part = part[:min(partSize, b.Size-offset)]
		if _, err = b.Content.ReadAt(part, offset); err == nil {
			err = s.Create(ctx, blobPrefix(b)+"/"+partName(offset), part)
		}
		if errors.Is(err, fs.ErrExist) {
			err = nil
		}
	}
	return err
}

// Download reads blobs from a store, as far as they are needed. It is for one goroutine.
type Download struct {
	Get func(key string) ([]byte, error)
	// Err is the first error of Get, which a reader of the zip would take for a fault of the files.
	Err error

	key  string
	part []byte
}

// Open gives a blob its Content.
func (d *Download) Open(b *protocol.Blob) { b.Content = storedBlob{d, b} }

type storedBlob struct {
	*Download
	blob *protocol.Blob
}

func (s storedBlob) ReadAt(into []byte, offset int64) (n int, err error) {
	if !digestForm.MatchString(s.blob.Digest) {
		return 0, fmt.Errorf("%q is no digest", s.blob.Digest)
	}
	for n < len(into) {
		at := offset + int64(n)
		if at >= s.blob.Size {
			return n, io.EOF
		}
		if key := blobPrefix(s.blob) + "/" + partName(at); key != s.key && s.Err == nil {
			s.part, s.Err = s.Get(key)
			s.key = key
		}
		if s.Err != nil {
			return n, s.Err
		} else if at%partSize >= int64(len(s.part)) {
			return n, io.ErrUnexpectedEOF
		}
		n += copy(into[n:], s.part[at%partSize:])
	}
	return n, nil
}

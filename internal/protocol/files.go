package protocol

import "io"

// Shipment is a zip of the files that a test names. At most one field is set.
type Shipment struct {
	// Files is a small one itself.
	Files []byte `json:"files,omitempty"`
	// Blob stands for a large one, which is in the run's store.
	Blob *Blob `json:"blob,omitempty"`
}

// Blob names a zip by its content.
type Blob struct {
	// Digest is the SHA-256, in hexadecimal.
	Digest string `json:"digest"`
	Size   int64  `json:"size"`
	// Content is set by whoever has packed it, or has opened the store.
	Content io.ReaderAt `json:"-"`
}

// Blobs gives those of a test, or of all the tests of a suite.
func (r Request) Blobs() (blobs []*Blob) {
	if r.Blob != nil {
		blobs = append(blobs, r.Blob)
	}
	if r.Suite != nil && r.Suite.Plan != nil {
		for _, cargo := range r.Suite.Plan.Cargo {
			if cargo.Blob != nil {
				blobs = append(blobs, cargo.Blob)
			}
		}
	}
	return blobs
}

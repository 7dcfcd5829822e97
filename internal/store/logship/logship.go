// Package logship copies growing log files into the store, as numbered chunks
// with the known secrets masked.
package logship

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"github.com/longhaul-tests/longhaul/internal/base/disk"
	"github.com/longhaul-tests/longhaul/internal/base/secret"
	"github.com/longhaul-tests/longhaul/internal/store"
)

const maxChunk = 4 << 20

// Shipper ships each byte once, through crashes and beside a second Shipper
// with the same Cursor.
type Shipper struct {
	Store  store.Store
	Chunks store.Chunks
	// Cursor is the path of the file that records how far shipping has come.
	Cursor string
	// Files maps a heading to each file's path. The heading "" is not printed.
	Files func() map[string]string
}

type cursor struct {
	Shipped int `json:"shipped"`
	// Offsets is keyed by inode, so a rotated file is not shipped again.
	Offsets map[uint64]int64 `json:"offsets"`
	// Pending is the content of the next chunk, recorded before that is written.
	Pending []extent `json:"pending,omitempty"`
}

type extent struct {
	Heading string `json:"heading"`
	Path    string `json:"path"`
	Inode   uint64 `json:"inode"`
	From    int64  `json:"from"`
	To      int64  `json:"to"`
}

// Ship stores what the files have gained.
func (s Shipper) Ship(ctx context.Context) error {
	lock, err := disk.Lock(ctx, s.Cursor+".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	c := cursor{Offsets: map[uint64]int64{}}
	if _, err := disk.ReadJSON(s.Cursor, &c); err != nil {
		return err
	}
	for more := true; more && ctx.Err() == nil; {
		if len(c.Pending) == 0 {
			c.Pending, more = s.growth(c.Offsets)
			if len(c.Pending) == 0 {
				return nil
			}
			if err := disk.WriteJSON(s.Cursor, c); err != nil {
				return err
			}
		}
		if err := s.shipPending(ctx, &c); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// growth also says whether more is left than fits a chunk.
func (s Shipper) growth(offsets map[uint64]int64) (extents []extent, more bool) {
	files, room := s.Files(), int64(maxChunk)
	for _, heading := range slices.Sorted(maps.Keys(files)) {
		info, err := os.Stat(files[heading])
		if err != nil {
			continue
		}
		e := extent{Heading: heading, Path: files[heading], Inode: info.Sys().(*syscall.Stat_t).Ino}
		if e.From = offsets[e.Inode]; e.From > info.Size() {
			e.From = 0 // The file was truncated.
		}
		if e.To = min(info.Size(), e.From+room); e.To > e.From {
			extents = append(extents, e)
			room -= e.To - e.From
		}
	}
	return extents, room == 0
}

func (s Shipper) shipPending(ctx context.Context, c *cursor) error {
	var chunk bytes.Buffer
	for _, e := range c.Pending {
		content, err := s.read(e)
		if err != nil {
			return err
		}
		if e.Heading != "" {
			content = fmt.Appendf(nil, "==> %s <==\n%s\n", e.Heading, bytes.TrimSuffix(content, []byte("\n")))
		}
		chunk.Write(content)
		c.Offsets[e.Inode] = e.To
	}
	if err := store.Put(ctx, s.Store, s.Chunks.Key(c.Shipped+1), chunk.Bytes()); err != nil {
		return err
	}
	c.Shipped, c.Pending = c.Shipped+1, nil
	return disk.WriteJSON(s.Cursor, c)
}

// read masks an extent in view of what is around it, since a secret may span two chunks.
func (s Shipper) read(e extent) ([]byte, error) {
	reach := int64(secret.Reach())
	start := max(e.From-reach, 0)
	content, err := disk.ReadRange(e.Path, start, e.To+reach-start)
	mask := secret.MaskRange
	if path.Ext(s.Chunks.Key(1)) == ".csv" {
		mask = secret.MaskTable
	}
	return []byte(mask(string(content), min(int(e.From-start), len(content)), min(int(e.To-start), len(content)))), err
}

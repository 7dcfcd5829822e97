package text

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

func TestAByteOrderMarkNamesTheEncoding(t *testing.T) {
	const text = "name: größe 🚀\r\nteam: 試験\n"
	for _, e := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		encoded, err := e.NewEncoder().String(text)
		require.NoError(t, err)
		assert.Equal(t, text, string(Decode([]byte(encoded))), e)

		streamed, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(encoded))))
		require.NoError(t, err)
		assert.Equal(t, text, string(streamed), e)
	}
}

func TestBytesWithNoMarkPassThrough(t *testing.T) {
	for _, content := range []string{"", "a", "gr\xf6\xdfe", "a\x00b\x00"} {
		assert.Equal(t, content, string(Decode([]byte(content))))
	}
}

func TestACutLeavesWholeCharacters(t *testing.T) {
	assert.Equal(t, "gr", Prefix("größe", 3))
	assert.Equal(t, "gr…", Clip("größe", 3))
	assert.Equal(t, "größe", Clip("größe", 7))
}

func TestNoEscapeCodeReachesTheTerminal(t *testing.T) {
	assert.Equal(t, "red done", StripANSI("\x1b[1;31mred\x1b(B\x1b[m \x1b[2Kdone\x1b[?25h"))
	assert.Equal(t, "a\ufffd]0;title\ufffd\n", Printable("\x1b[2Ja\x1b]0;title\a\r\n"))
}

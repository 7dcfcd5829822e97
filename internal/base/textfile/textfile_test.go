package textfile

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func encodings(t testing.TB, text string) map[string]string {
	utf16 := func(order unicode.Endianness, mark unicode.BOMPolicy) string {
		encoded, err := unicode.UTF16(order, mark).NewEncoder().String(text)
		require.NoError(t, err)
		return encoded
	}
	return map[string]string{
		"UTF-8": text, "UTF-8, marked": "\ufeff" + text,
		"UTF-16 LE": utf16(unicode.LittleEndian, unicode.IgnoreBOM), "UTF-16 LE, marked": utf16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16 BE": utf16(unicode.BigEndian, unicode.IgnoreBOM), "UTF-16 BE, marked": utf16(unicode.BigEndian, unicode.UseBOM),
	}
}

func TestEveryEncodingGivesTheSameText(t *testing.T) {
	const text = "name: größe 🚀\r\nteam: 試験\n"
	for name, encoded := range encodings(t, text) {
		decoded, err := Decode("f", []byte(encoded))
		require.NoError(t, err, name)
		require.Equal(t, text, string(decoded), name)

		streamed, err := io.ReadAll(NewReader(iotest.OneByteReader(strings.NewReader(encoded))))
		require.NoError(t, err, name)
		require.Equal(t, text, string(streamed), name)
	}
}

func TestOtherEncodingsAreRefusedAtTheirLine(t *testing.T) {
	for content, line := range map[string]string{"a\r\nb\rgr\xf6\xdfe": "3", "ab\nc\x00": "2", "\xff\xfe\x00\x00a\x00\x00\x00": "1"} {
		_, err := Decode("f.yaml", []byte(content))
		require.ErrorContains(t, err, "f.yaml:"+line+": the text is not UTF-8")
	}
}

func TestAStreamKeepsAnEarlyError(t *testing.T) {
	broken := errors.New("broken")
	text, err := io.ReadAll(NewReader(io.MultiReader(strings.NewReader("a"), iotest.ErrReader(broken))))
	require.ErrorIs(t, err, broken)
	require.Equal(t, "a", string(text))
}

func FuzzDecode(f *testing.F) {
	for _, encoded := range encodings(f, "a: 🚀\r\n") {
		f.Add([]byte(encoded))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		text, err := Decode("f", content)
		if err != nil {
			require.Regexp(t, `^f:\d+: `, err.Error())
			return
		}
		require.True(t, utf8.Valid(text))
		if len(content) >= len(utf8Mark) {
			streamed, err := io.ReadAll(NewReader(bytes.NewReader(content)))
			require.NoError(t, err)
			require.Equal(t, string(text), string(streamed))
		}
	})
}

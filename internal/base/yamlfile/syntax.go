package yamlfile

import (
	"encoding/json"
	"errors"
	"regexp"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/longhaul-tests/longhaul/internal/base/text"
)

var (
	looksLikeJSON = regexp.MustCompile(`^\s*(\{\s*("|//|/\*)|//|/\*)`)
	parserPrefix  = regexp.MustCompile(`^yaml: (line \d+: )?`)
)

// explain words the parser's error, and finds its line.
func explain(err error, source string) Problem {
	message := parserPrefix.ReplaceAllString(err.Error(), "")
	if strings.Contains(message, "exceeded max depth") {
		return Problem{firstLineWith(err, source), tooDeep}
	}
	if !utf8.ValidString(source) {
		line := text.LineAt([]byte(source), strings.IndexRune(source, utf8.RuneError))
		return Problem{line, "the text is not UTF-8: save the file with that encoding"}
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(source), new(any))); ok && looksLikeJSON.MatchString(source) {
		if message = syntax.Error(); strings.HasPrefix(message, "invalid character '/'") {
			message = "JSON has no comments"
		}
		return Problem{text.LineAt([]byte(source), int(syntax.Offset)-1), "not valid JSON: " + message}
	}

	// A mistake may show only on the line after it.
	lines, at := lineBreak.Split(source, -1), firstLineWith(err, source)
	for _, line := range []int{at, at - 1} {
		for _, mistake := range mistakes {
			if line >= 1 && mistake.sign.MatchString(lines[line-1]) {
				return Problem{line, "not valid YAML: " + mistake.advice}
			}
		}
	}
	for _, wording := range wordings {
		if wording.sign.MatchString(message) {
			return Problem{at, "not valid YAML: " + wording.sign.ReplaceAllString(message, wording.advice)}
		}
	}
	return Problem{at, "not valid YAML: " + message}
}

// firstLineWith finds the fewest lines that give the same error. The parser itself
// names no line, or the one on which the enclosing mapping starts.
func firstLineWith(err error, text string) int {
	ends := lineBreak.FindAllStringIndex(text, -1)
	return 1 + sort.Search(len(ends), func(i int) bool {
		_, again := parse(text[:ends[i][1]])
		return again != nil && again.Error() == err.Error()
	})
}

type hint struct {
	sign   *regexp.Regexp
	advice string
}

// mistakes are known by the look of a line.
var mistakes = []hint{
	{regexp.MustCompile(`^[^"'#$]*[{\[][^"']*\$\{\{`), `inside { } or [ ], put quotes around "${{ … }}"`},
	{regexp.MustCompile(`^ *\t\s*[^\s#]`), "a tab indents this line: YAML needs spaces"},
	{regexp.MustCompile(":\u00a0"), "a no-break space follows the colon: type a plain one"},
	{regexp.MustCompile("^ *\u00a0"), "no-break spaces indent this line: type plain ones"},
	{regexp.MustCompile("^```"), "remove the Markdown fence around the file"},
	{regexp.MustCompile(`^(<{7}|={7}|>{7})( |$)`), "this line is left from a merge conflict"},
	{regexp.MustCompile(`^[\s-]*\w+:[^\s:/][^:]*$`), "put a space after the colon"},
}

// wordings replace the parser's own words.
var wordings = []hint{
	{regexp.MustCompile(`^mapping values are not allowed.*`), `this line is indented too far, or has a value with ": " that needs quotes`},
	{regexp.MustCompile(`^(did not find expected (key|'-' indicator|<document start>)|block sequence entries are not allowed).*`),
		"this line is not indented like the others of its mapping or list, or has text after a closing quote or bracket"},
	{regexp.MustCompile(`^could not find expected ':'.*`), "a key needs a colon and a space after it"},
	{regexp.MustCompile(`^did not find expected ',' or '(.)'.*`), "a comma or the closing $1 is missing, here or below"},
	{regexp.MustCompile(`^did not find expected node content.*`), "a value is missing, or a bracket is not closed"},
	{regexp.MustCompile(`^found unexpected (end of stream|document indicator).*`), "a quote that opens here is never closed"},
	{regexp.MustCompile(`^(found unknown escape|did not find expected hexdecimal|found invalid Unicode character escape).*`),
		"within double quotes a backslash starts an escape, and this one is not valid: use single quotes"},
	{regexp.MustCompile(`^found character that cannot start any token.*`), "put quotes around a value that starts with @, % or `"},
	{regexp.MustCompile(`^did not find expected alphabetic or numeric character.*`), "put quotes around a value that starts with * or &"},
	{regexp.MustCompile(`^did not find expected (comment or line break|whitespace or line break|tag URI).*`), "put quotes around a value that starts with >, | or !"},
	{regexp.MustCompile(`^unknown anchor '(.*)' referenced`), "*$1 has no anchor &$1 above it"},
	{regexp.MustCompile(`^control characters are not allowed`), "this line has a control character, such as a terminal's colour code"},
}

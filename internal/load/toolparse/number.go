package toolparse

import (
	"bytes"
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// wholeNumber takes digits that a pattern has matched, so it cannot fail.
func wholeNumber(text string) int64 {
	number, _ := strconv.ParseInt(text, 10, 64)
	return number
}

// duration takes an amount and a unit that a pattern has matched, and gives 0 if they are empty.
func duration(amount, unit string) time.Duration {
	d, _ := time.ParseDuration(amount + unit)
	return d
}

func inMS(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

const maxCount = 1e12

var (
	errNotANumber = errors.New("is not a number")
	errAmbiguous  = errors.New("may have a decimal mark or a thousands separator; save the file without thousands separators")

	groupSpaces = strings.NewReplacer(" ", "", "\u00a0", "", "\u202f", "", "'", "", "’", "")
	// withDecimalMark has the form of a number under each mark.
	withDecimalMark = map[string]*regexp.Regexp{
		".": regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][-+]?\d+)?$`),
		",": regexp.MustCompile(`^(\d+|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?$`),
	}
)

// numberStyle reads the numbers of a table that a spreadsheet may have saved, in any locale.
type numberStyle struct {
	decimalMark string // empty until a cell shows it
}

// learn takes the decimal mark from a cell that can be read in only one way.
func (s *numberStyle) learn(cell []byte) {
	if s.decimalMark != "" || !bytes.ContainsAny(cell, ".,") {
		return
	}
	switch point, comma := withDecimalMark["."].Match(cell), withDecimalMark[","].Match(cell); {
	case point && !comma:
		s.decimalMark = "."
	case comma && !point:
		s.decimalMark = ","
	}
}

// number reads a number that is not negative.
func (s *numberStyle) number(text string) (float64, error) { return s.read(text, false) }

// count reads a whole number. It refuses an exponent, with which a spreadsheet drops digits.
func (s *numberStyle) count(text string) (int64, error) {
	value, err := s.read(text, true)
	switch {
	case err != nil:
		return 0, err
	case strings.ContainsAny(text, "eE"):
		return 0, errors.New("has lost digits to a spreadsheet's number format; give the file that Locust wrote")
	case value != math.Trunc(value) || value > maxCount:
		return 0, errors.New("is not a whole number of a likely size")
	}
	return int64(value), nil
}

func (s *numberStyle) read(text string, whole bool) (float64, error) {
	// Locust's own numbers need none of the slow patterns below.
	if integer, fraction, hasPoint := strings.Cut(text, "."); isDigits(integer) && (!hasPoint || isDigits(fraction) && s.decimalMark == "." && !whole) {
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			return value, nil
		}
	}
	// The copy lets the caller's text stay on the stack, so that a usual row allocates nothing.
	return s.readStyled(groupSpaces.Replace(strings.Clone(text)), whole)
}

func (s *numberStyle) readStyled(text string, whole bool) (float64, error) {
	point, byPoint := parseWithMark(text, ".", ",")
	if byPoint && s.decimalMark == "." && (!whole || point == math.Trunc(point)) {
		return point, nil
	}
	comma, byComma := parseWithMark(text, ",", ".")
	if whole && byPoint && byComma { // 1,755 requests are not 1.755.
		byPoint, byComma = point == math.Trunc(point), comma == math.Trunc(comma)
	}
	switch {
	case byComma && (!byPoint || point == comma || s.decimalMark == ","):
		return comma, nil
	case byComma:
		return 0, errAmbiguous
	case byPoint:
		return point, nil
	}
	return 0, errNotANumber
}

func isDigits(text string) bool {
	return text != "" && !strings.ContainsFunc(text, func(c rune) bool { return c < '0' || c > '9' })
}

func parseWithMark(text, decimalMark, groupMark string) (float64, bool) {
	if !withDecimalMark[decimalMark].MatchString(text) {
		return 0, false
	}
	value, err := strconv.ParseFloat(strings.Replace(strings.ReplaceAll(text, groupMark, ""), decimalMark, ".", 1), 64)
	return value, err == nil
}

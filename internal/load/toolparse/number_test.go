package toolparse

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCounts(t *testing.T) {
	var style numberStyle
	for _, text := range []string{"1755", "1755.0", "1755,00", "1,755", "1.755", "1 755", "1'755", "1.755,00", "1,755.00"} {
		count, err := style.count(text)
		assert.NoError(t, err, text)
		assert.EqualValues(t, 1755, count, text)
	}
	for _, text := range []string{"", "-1", "17.5", "1.000", "1.8E+09", "NaN", "0x10", "1,75,5", "99999999999999999999"} {
		_, err := style.count(text)
		assert.Error(t, err, text)
	}
}

func TestDecimalMarkIsLearnedNotGuessed(t *testing.T) {
	for cell, want := range map[string]float64{"0.000000": 1.234, "12,5": 1234} {
		var style numberStyle
		style.learn([]byte("2.500"))
		_, err := style.number("1.234")
		assert.ErrorIs(t, err, errAmbiguous)

		style.learn([]byte(cell))
		value, err := style.number("1.234")
		assert.NoError(t, err)
		assert.Equal(t, want, value)
	}
}

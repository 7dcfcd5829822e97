package report

import (
	"cmp"
	"fmt"
	"slices"
	"unicode/utf8"
)

var killKeys = []key{
	{"kill worst", "costliest"}, {"kill", "any other"}, {"kill head", "head"}, {"kill lasting", "no recovery seen"},
}

// killChart draws each kill as a bar from its time to the recovery, as high as its cost.
func (d drawing) killChart(missed string) chart {
	byCost := slices.Clone(d.kills)
	slices.SortStableFunc(byCost, func(a, b *kill) int { return cmp.Compare(b.Failed(), a.Failed()) })
	c := chart{Title: "Faults, each until its recovery", Class: "kills flat"}
	height := func(*kill) percent { return 40 }
	if len(byCost) > 0 && byCost[0].Failed() > 0 {
		most := float64(byCost[0].Failed())
		s := linearScale(0, most, max(most/3, 1))
		c = chart{Title: "Faults: each bar lasts until the recovery, and is as high as the requests that failed meanwhile", Class: "kills", Ticks: s.ticks}
		height = func(k *kill) percent { return min(s.y(float64(k.Failed())), 95) }
	}

	for _, kind := range killKeys {
		path, drawn := "", map[string]bool{}
		for _, k := range byCost {
			left, right := d.view.x(d.window(k).from), d.view.x(d.window(k).to)
			// Of the kills in one thousandth of the width, the costliest hides the others.
			if place := fmt.Sprintf("%.1f", left); killClass(k) == kind.Class && !drawn[place] {
				drawn[place] = true
				path += box(left, right, height(k), 100)
			}
		}
		c.drawWithKey(kind, path)
	}
	c.drawWithKey(key{"missed", "missed"}, missed)

	var taken room
	for i, k := range byCost {
		if k.Failed() == 0 && len(byCost) > mostShaded || i > mostShaded {
			break
		}
		text, window := "#"+k.Name, d.window(k)
		switch {
		case k.Costliest:
			text = fmt.Sprintf("#%s %s: %s failed", k.Name, k.Label(), count(k.Failed()))
		case k.Failed() > 0:
			text += ": " + count(k.Failed())
		}
		left, right := d.view.x(window.from), d.view.x(window.to)
		if l, ok := taken.place(min((left+right)/2, left+percent(len(text))/2), height(k), text); ok {
			if k.Costliest {
				l.Class += " bad strong"
			}
			c.Labels = append(c.Labels, l)
		}
	}
	return c
}

func killClass(k *kill) string {
	switch {
	case k.Costliest:
		return "kill worst"
	case k.RecoveredAfterS == nil:
		return "kill lasting"
	case k.Role == "head":
		return "kill head"
	default:
		return "kill"
	}
}

// room holds the places that a chart's labels have taken.
type room []spot

type spot struct {
	span
	y percent
}

// place puts a label above a point, unless it would touch another or leave the chart.
func (r *room) place(x, y percent, text string) (label, bool) {
	const letter, line = 0.8, 20 // In percent of a narrow chart.
	l, width := label{X: x, Y: y, Class: "middle", Text: text}, letter*float64(utf8.RuneCountInString(text)+1)
	wanted := span{float64(x) - width/2, float64(x) + width/2}
	if wanted.from < 0 {
		l.X, l.Class, wanted = max(x-1, 0), "start", span{0, float64(x) + width}
	} else if wanted.to > 100 {
		l.X, l.Class, wanted = min(x+1, 100), "end", span{float64(x) - width, 100}
	}
	for _, other := range *r {
		if other.overlaps(wanted) && max(other.y-y, y-other.y) < line {
			return l, false
		}
	}
	*r = append(*r, spot{wanted, y})
	return l, true
}

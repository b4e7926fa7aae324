package sim

import "slices"

const (
	contextTokens = 1 << 20
	searchPrice   = 2_500_000 // nano-dollars a query
)

// Model is one model id, with the simulator's own idea of its terms.
type Model struct {
	ID            string
	Contributor   bool
	Price         Price
	LongAbove     int64 // input tokens above which LongPrice applies to the whole call; 0 for never
	LongPrice     Price
	Limits        Limits
	MaxEffort     string
	DefaultEffort string
}

// Price is in nano-dollars a token, which is the price in dollars a million tokens times 1,000.
type Price struct {
	Input, Cached, Output int64
}

// Limits are a model's allowance over a sliding minute. Zero means no limit, and no header.
type Limits struct {
	RPM int64 `json:"rpm"`
	TPM int64 `json:"tpm"`
}

// Usage counts the tokens of one call, the same way for all formats.
type Usage struct {
	Input     int64 `json:"input_tokens"` // cached included
	Cached    int64 `json:"cached_tokens"`
	Output    int64 `json:"output_tokens"` // reasoning included
	Reasoning int64 `json:"reasoning_tokens"`
}

// Catalogue returns Meta's models.
func Catalogue() []Model {
	standard := func(id string, price Price, highest, usual string) Model {
		return Model{ID: id, Price: price, Limits: Limits{3000, 4_000_000}, MaxEffort: highest, DefaultEffort: usual}
	}
	contributor := func(id string) Model {
		return Model{
			ID: id, Contributor: true, Price: Price{100, 2, 200}, Limits: Limits{150, 3_000_000},
			MaxEffort: "xhigh", DefaultEffort: "high",
		}
	}
	spark := Price{1250, 150, 4250}
	ember := standard("muse-ember-1.0", Price{100, 4, 500}, "max", "max")
	ember.LongAbove, ember.LongPrice = 200_000, Price{300, 12, 1500}
	return []Model{
		standard("muse-spark-1.3", spark, "max", "high"),
		standard("muse-spark-1.2", spark, "xhigh", "high"),
		standard("muse-spark-1.1", spark, "xhigh", "high"),
		contributor("muse-spark-1.3-contributor"),
		contributor("muse-spark-1.2-contributor"),
		standard("muse-wonder-1.0", Price{4000, 200, 20_000}, "max", "max"),
		ember,
	}
}

// Cost returns the price of a call in nano-dollars.
func (m Model) Cost(u Usage, searches int) int64 {
	p := m.Price
	if m.LongAbove > 0 && u.Input > m.LongAbove {
		p = m.LongPrice
	}
	return (u.Input-u.Cached)*p.Input + u.Cached*p.Cached + u.Output*p.Output + int64(searches)*searchPrice
}

// efforts returns the levels that the model takes, lowest first.
func (m Model) efforts() []string {
	all := allEfforts()
	if i := slices.Index(all, m.MaxEffort); i >= 0 {
		return all[:i+1]
	}
	return all
}

func allEfforts() []string {
	return []string{"minimal", "low", "medium", "high", "xhigh", "max"}
}

func (s *Server) model(id string) (Model, bool) {
	for _, m := range s.opts.Models {
		if m.ID == id {
			return m, true
		}
	}
	return Model{}, false
}

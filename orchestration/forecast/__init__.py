"""The load to come: `loading` reads the plan, `runs` plays it through, and `demand` adds it up."""

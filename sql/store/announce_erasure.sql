update erasures set count = count + 1

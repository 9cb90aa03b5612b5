select count(*), count(*) filter (where respond_by between now() and now() + interval '3 days')
from disputes where status = 'OPEN'
